"""Which rank this is, and whether the way that it was started can be meant."""

import itertools
import json
import logging
import os
import pickle
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch.distributed as dist
from torch.utils.data import get_worker_info

from .._base.arguments import checked_int, refuse_if
from .._base.errors import SettingsError
from .._base.hashing import seed_of
from .._plan.position import MAX_RANKS
from .agreement import RollCall, require_agreement
from .replicas import data_parallel_rank

T = TypeVar("T")
_EXCHANGED_BYTES = 32 << 20
_log = logging.getLogger("wdsaudio")
# The variables in which launchers that set no RANK give the number of tasks and this task's place.
# SLURM_NTASKS is not among them: sbatch sets it also for a script that runs only once.
_LAUNCHERS = [
    ("srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
    ("mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("mpirun", "PMI_SIZE", "PMI_RANK"),
]
_HOW_TO_SPLIT = (
    "To split the data, call torch.distributed.init_process_group before you use the loader, or pass rank= "
    "and world_size=. If the tasks are independent, pass world_size=1."
)


@dataclass
class Ranks:
    """A loader's `rank`, `world_size` and `group`, and the checks that need the other ranks."""

    rank: int | None
    world_size: int | None
    group: Any
    _warned: bool = False
    _made_by: int = field(default_factory=os.getpid)

    def __post_init__(self) -> None:
        given = self.rank is not None, self.world_size is not None
        refuse_if(self.group is not None and any(given), "Give either group, or rank and world_size.")
        refuse_if(given[0] != given[1] and self.world_size != 1, "Give both rank and world_size, or neither.")
        if self.world_size is not None:
            self.rank, self.world_size = _checked(self.rank or 0, self.world_size)
        self.resolve()

    def resolve(self) -> tuple[int, int]:
        """Asked at each use, because some frameworks start the process group after the loader is made."""
        if self.world_size is not None:
            return self.rank or 0, self.world_size
        if self.group is None and distributed() and (replica := data_parallel_rank()):
            return replica
        if self.group is not None or distributed():
            rank, size = dist.get_rank(self.group), dist.get_world_size(self.group)
            refuse_if(rank < 0, "This process is not a member of the group that was passed as group=.")
            return rank, size
        if "RANK" not in os.environ:
            # WORLD_SIZE alone is not believed: Lightning sets it in all of its processes but the first.
            return 0, 1
        try:
            return _checked(int(os.environ["RANK"]), int(os.environ.get("WORLD_SIZE", "1")))
        except ValueError as error:
            raise SettingsError(f"The variables RANK and WORLD_SIZE do not name a rank: {error}") from None

    def warn_if_unsplit(self) -> None:
        """Once, for a count of steps. A framework may still start its process group before any loop."""
        if not self._warned and (doubt := self._doubt()):
            self._warned = True
            _log.warning("%s Its len() is that of this process until a process group exists.", doubt)

    def require_split(self) -> None:
        """For a loop that really runs: several tasks must have been told their ranks by now."""
        refuse_if(doubt := self._doubt(), f"{doubt} {_HOW_TO_SPLIT}")

    def require_own_process(self) -> None:
        """A DataLoader gives each worker a copy of the loader, and throws the copy away after each epoch."""
        worker = get_worker_info()
        if worker is None or (self.world_size is not None and self._made_by == os.getpid()):
            return
        fault = (
            f"Each of the DataLoader's {worker.num_workers} workers would deliver the same clips."
            if worker.num_workers > 1
            else "A DataLoader's worker loses the loader's position, so every epoch would be the same."
        )
        raise SettingsError(
            f"{fault} Iterate the Loader itself, which has workers of its own (num_workers=), or give the "
            "DataLoader num_workers=0."
        )

    def require_agreement(self, facts: dict[str, Any]) -> None:
        """Raise on every rank if some rank has other facts."""
        if meeting := self._meeting():
            require_agreement(*meeting, facts)

    def roll_call(self, *loop: Any) -> RollCall | None:
        """Counts this rank among those that run the loop with this description, if they can be counted."""
        if not (meeting := self._meeting()):
            return None
        store, prefix, rank, size = meeting
        return RollCall(store, f"{prefix}/{seed_of(json.dumps(loop, sort_keys=True)):x}", rank, size)

    def _meeting(self) -> tuple[Any, str, int, int] | None:
        """The store, the prefix of its keys, the rank and the size, if the loader's ranks are a group's."""
        if not distributed():
            return None
        group: Any = self.group or dist.group.WORLD
        rank, size = dist.get_rank(group), dist.get_world_size(group)
        if size == 1 or self.resolve() != (rank, size):
            return None
        prefix = f"wdsaudio/{seed_of(*dist.get_process_group_ranks(group)):x}"
        # Older releases of torch lack the public `group.get_group_store()`.
        return dist.distributed_c10d._get_process_group_store(group), prefix, rank, size

    def _doubt(self) -> str | None:
        return _launch_doubt() if self.world_size is None and not distributed() else None

    def from_each(self, value: T) -> list[T]:
        """Each rank's value. Processes that stand for the same rank count once."""
        rank, size = self.resolve()
        values = dict(from_each_process((rank, value), self.group)) if size > 1 else {rank: value}
        refuse_if(
            len(values) < size, f"Only {len(values)} of the loader's {size} ranks are in the process group."
        )
        return [values[rank] for rank in range(size)]


def distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def from_each_process(value: T, group: Any) -> list[T]:
    """NCCL exchanges through the GPU's memory, so the values go in pieces of a bounded size."""
    size = dist.get_world_size(group) if distributed() else 1
    if size == 1:
        return [value]
    own, piece = pickle.dumps(value), _EXCHANGED_BYTES // size
    received, pieces = [bytearray() for _ in range(size)], [b""] * size
    for start in itertools.count(0, piece):
        dist.all_gather_object(pieces, own[start : start + piece], group)
        for data, more in zip(received, pieces, strict=True):
            data += more
        if max(map(len, pieces)) < piece:
            break
    return list(map(pickle.loads, received))


def _checked(rank: Any, size: Any) -> tuple[int, int]:
    size = checked_int("world_size", size, 1, MAX_RANKS)
    return checked_int("rank", rank, 0, size - 1), size


def _launch_doubt() -> str | None:
    """Why this process seems to be one of several tasks that have not been told their ranks, if it does."""
    variables = os.environ
    size, everything = variables.get("WORLD_SIZE", "1"), "so this process counts and loads all clips."
    if "RANK" not in variables and size != "1":
        return f"WORLD_SIZE is {size}, but RANK is not set and there is no process group, {everything}"
    for launcher, count, place in _LAUNCHERS:
        if count not in variables or place not in variables:
            continue
        tasks = variables[count]
        if tasks != "1" and size == "1":
            return f"{launcher} has started {tasks} tasks, but there is no process group, {everything}"
        # torchrun sets LOCAL_WORLD_SIZE, and may number its nodes in another order than the launcher.
        if (
            tasks == size
            and variables.get("RANK") == "0" != variables[place]
            and "LOCAL_WORLD_SIZE" not in variables
        ):
            return (
                f"{place} is {variables[place]} but RANK is 0, so all tasks seem to load the share of rank 0."
            )
        break
    return None
