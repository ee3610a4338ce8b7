"""Which replica of the model this process belongs to, when a framework spreads one over several ranks.

Under tensor or context parallelism the processes of one replica must get the same batches, so the data is
split over the replicas and not over the processes.
"""

import sys

import torch.distributed as dist

_announced: tuple[int, int] | None = None


def announce(replica: tuple[int, int] | None) -> None:
    """For a framework's glue to give this process's replica and the number of replicas, or take them back."""
    global _announced
    _announced = replica


def data_parallel_rank() -> tuple[int, int] | None:
    """The replica and the number of replicas, or None if each process is a replica. Needs a process group."""
    if _announced:
        return _announced
    processes = _processes_per_replica_in_accelerate()
    return (dist.get_rank() // processes, dist.get_world_size() // processes) if processes > 1 else None


def _processes_per_replica_in_accelerate() -> int:
    """Accelerate, and so Hugging Face's Trainer, gives neighbouring ranks to one replica."""
    module = sys.modules.get("accelerate.state")
    state = module.AcceleratorState._shared_state if module else {}
    if config := state.get("parallelism_config"):
        return int(config.tp_size * config.cp_size)
    if state.get("deepspeed_plugins"):
        plugin = module.AcceleratorState().deepspeed_plugin  # type: ignore[union-attr]
        return int(plugin.deepspeed_config.get("tensor_parallel", {}).get("autotp_size", 1))
    return 1
