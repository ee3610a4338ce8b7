"""Whether all ranks were set up alike, and whether they all run the loop.

Both go through the process group's store and not a collective, so they need no GPU, and a rank that looks
at a batch alone is delayed rather than hung. `prefix` keeps a group's keys apart from those of its siblings,
which share one store in older releases of torch.
"""

import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

from .._base.errors import StateError

_PATIENCE_SECONDS = 30
# At a roll call, in units of the above. Rank 0 is often minutes late, as it saves the checkpoints.
_PATIENCE_OF_RANK_0, _PATIENCE_WITH_RANK_0 = 2, 18
_AGREED, _GAVE_UP = "agreed", "gave up"


class RollCall:
    """Counts the ranks that have begun one loop. Making one counts this rank."""

    def __init__(self, store: Any, key: str, rank: int, size: int) -> None:
        self._store, self._key, self._rank, self._size = store, key, rank, size
        is_first_time = store.add(f"{key}/{rank}", 1) == 1
        self._present: int = store.add(key, int(is_first_time))

    def complete(self) -> bool:
        if self._present < self._size:
            try:
                self._present = self._store.add(self._key, 0)
            except RuntimeError:  # The store ends with rank 0, which leaves its loop only once all have come.
                self._present = self._size
        return self._present >= self._size

    def require_all(self, cure: str) -> None:
        patience = _PATIENCE_SECONDS * (_PATIENCE_WITH_RANK_0 if self._rank else _PATIENCE_OF_RANK_0)
        if not any(self.complete() for _ in _polls(patience)):
            raise StateError(
                f"Only {self._present} of {self._size} ranks have begun this epoch of this loader, after a "
                f"wait of {patience:g} s, and rank {self._rank} gets only its own share of the clips. {cure}"
            )


def require_agreement(store: Any, prefix: str, rank: int, size: int, facts: dict[str, Any]) -> None:
    """Raises on every rank if some rank has other facts. Ranks that do not come are left to the roll call.

    Rank 0 posts a call with its facts and a fresh name, the others answer under that name, and rank 0 gives
    the verdict. The store outlives a restart of the workers, so a rank may first find a call from before. It
    has answered that one already, or its verdict never comes; either way it waits for the next.
    """
    call = f"{prefix}/{size}/call"
    verdict = (
        _answer(store, call, rank, json.loads(json.dumps(facts))) if rank else _call(store, call, size, facts)
    )
    if verdict not in (_AGREED, _GAVE_UP):
        raise StateError(verdict)


def _call(store: Any, call: str, size: int, facts: dict[str, Any]) -> str:
    name = f"wdsaudio/{uuid.uuid4().hex}"
    store.set(call, json.dumps([name, facts]))
    answered = any(store.add(f"{name}/answers", 0) == size - 1 for _ in _polls(_PATIENCE_SECONDS))
    verdict = _read(store, f"{name}/difference") or (_AGREED if answered else _GAVE_UP)
    store.set(f"{name}/verdict", verdict)
    return verdict


def _answer(store: Any, call: str, rank: int, ours: dict[str, Any]) -> str:
    seen, name, difference = None, None, None
    for _ in _polls(_PATIENCE_SECONDS):
        # The verdict comes before rank 0's next call, so it is looked for after that.
        latest = _read(store, call)
        if name and (verdict := _read(store, f"{name}/verdict")):
            if verdict != _GAVE_UP or not difference:
                return _AGREED if verdict == _GAVE_UP else verdict
            name = None  # Rank 0 started some other loader alone.
        if latest and latest != seen:
            seen, (name, theirs) = latest, json.loads(latest)
            difference = None if ours == theirs else _disagreement(rank, ours, theirs)
            if store.add(f"{name}/rank/{rank}", 1) > 1 or _read(store, f"{name}/verdict") not in (
                None,
                _GAVE_UP,
            ):
                name = None
                continue
            if difference:
                store.set(f"{name}/difference", difference)
            store.add(f"{name}/answers", 1)
    return _GAVE_UP


def _polls(seconds: float) -> Iterator[None]:
    deadline, pause = time.monotonic() + seconds, 0.001
    while time.monotonic() < deadline:
        yield
        time.sleep(pause := min(2 * pause, 0.2))


def _read(store: Any, key: str) -> str | None:
    return str(store.get(key).decode()) if store.check([key]) else None


def _disagreement(rank: int, ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    differences = "; ".join(
        f"{name} is {ours.get(name)!r} on rank {rank} and {theirs.get(name)!r} on rank 0"
        for name in {**ours, **theirs}
        if ours.get(name) != theirs.get(name)
    )
    return (
        f"The ranks disagree: {differences}. Give every rank the same data, settings, seed and state; "
        "the loader splits the data by itself."
    )
