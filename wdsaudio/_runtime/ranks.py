"""Which rank this is, and whether all ranks were set up alike."""

import json
import logging
import os
import time
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

from .._base.arguments import refuse, whole
from .._base.errors import SettingsError, StateError

_log = logging.getLogger("wdsaudio")
_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Ranks:
    rank: int | None
    world_size: int | None
    group: Any

    def __post_init__(self) -> None:
        given = self.rank is not None, self.world_size is not None
        refuse(self.group is not None and any(given), "Give either group, or rank and world_size.")
        refuse(given[0] != given[1] and self.world_size != 1, "Give both rank and world_size, or neither.")
        self.resolve()

    def resolve(self) -> tuple[int, int]:
        """Asked at each use, because some frameworks start the process group after the loader is made."""
        if self.world_size is not None:
            rank, size = self.rank or 0, self.world_size
        elif self.group is not None or _distributed():
            rank, size = dist.get_rank(self.group), dist.get_world_size(self.group)
            refuse(rank < 0, "This process is not a member of the group that was passed as group=.")
        else:
            try:
                rank, size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
            except ValueError as error:
                raise SettingsError(
                    f"The variables RANK and WORLD_SIZE must be whole numbers: {error}."
                ) from None
        size = whole("world_size", size)
        return whole("rank", rank, 0, size - 1), size

    def require_agreement(self, facts: dict[str, Any]) -> None:
        """Raise on every rank if some rank has other facts.

        This goes through the group's store and not a collective, so it needs no GPU, and a rank that
        looks at a batch alone is delayed rather than hung.
        """
        if not _distributed():
            return
        group: Any = self.group or dist.group.WORLD
        rank, size = dist.get_rank(group), dist.get_world_size(group)
        if size == 1 or self.resolve() != (rank, size):
            return
        # Older releases of torch lack the public `group.get_group_store()`.
        store: Any = dist.distributed_c10d._get_process_group_store(group)
        prefix = f"wdsaudio/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
        key = f"{prefix}/{store.add(f'{prefix}/rank/{rank}', 1)}"
        first_rank, first = json.loads(store.compare_set(f"{key}/first", "", json.dumps([rank, facts])))
        ours = json.loads(json.dumps(facts))
        if ours != first:
            store.set(f"{key}/verdict", _disagreement(rank, ours, first_rank, first))
        if store.add(f"{key}/arrived", 1) == size:
            store.compare_set(f"{key}/verdict", "", "agreed")
        deadline = time.monotonic() + _PATIENCE_SECONDS
        pause = 0.002
        while not store.check([f"{key}/verdict"]):
            if time.monotonic() > deadline:
                _log.warning(
                    "Not every rank started this loader within %d s. A loader for one rank alone needs "
                    "world_size=1, or it gets only that rank's share.",
                    _PATIENCE_SECONDS,
                )
                return
            time.sleep(pause := min(2 * pause, 0.2))
        if (verdict := store.get(f"{key}/verdict").decode()) != "agreed":
            raise StateError(verdict)


def _distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _disagreement(rank: int, ours: dict[str, Any], other_rank: int, theirs: dict[str, Any]) -> str:
    differences = "; ".join(
        f"{name} is {ours.get(name)!r} on rank {rank} and {theirs.get(name)!r} on rank {other_rank}"
        for name in {**ours, **theirs}
        if ours.get(name) != theirs.get(name)
    )
    return (
        f"The ranks disagree: {differences}. Give every rank the same data, settings, seed and state; "
        "the loader splits the data by itself."
    )
