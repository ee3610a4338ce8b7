"""Whether all ranks were set up alike.

This goes through the process group's store and not a collective, so it needs no GPU, and a rank that looks
at a batch alone is delayed rather than hung. Rank 0 posts a call with its facts and a fresh name, the others
answer under that name, and rank 0 gives the verdict. The store outlives a restart of the workers, so a rank
may first find a call from before. It has answered that one already, or its verdict never comes; either way
it waits for the next.
"""

import json
import logging
import time
import uuid
from collections.abc import Iterator
from typing import Any

from .._base.errors import StateError

_log = logging.getLogger("wdsaudio")
_PATIENCE_SECONDS = 30
_AGREED, _GAVE_UP = "agreed", "gave up"


def require_agreement(store: Any, rank: int, size: int, facts: dict[str, Any]) -> None:
    call = f"wdsaudio/{size}/call"
    verdict = (
        _answer(store, call, rank, json.loads(json.dumps(facts))) if rank else _call(store, call, size, facts)
    )
    if verdict == _GAVE_UP:
        _log.warning(
            "Not every rank started this loader within %d s. A loader for one rank alone needs "
            "world_size=1, or it gets only that rank's share.",
            _PATIENCE_SECONDS,
        )
    elif verdict != _AGREED:
        raise StateError(verdict)


def _call(store: Any, call: str, size: int, facts: dict[str, Any]) -> str:
    name = f"wdsaudio/{uuid.uuid4().hex}"
    store.set(call, json.dumps([name, facts]))
    answered = any(store.add(f"{name}/answers", 0) == size - 1 for _ in _polls())
    verdict = _read(store, f"{name}/difference") or (_AGREED if answered else _GAVE_UP)
    store.set(f"{name}/verdict", verdict)
    return verdict


def _answer(store: Any, call: str, rank: int, ours: dict[str, Any]) -> str:
    seen, name, difference = None, None, None
    for _ in _polls():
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


def _polls() -> Iterator[None]:
    deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.001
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
