"""Putting clips in the pack's order within a bounded scratch space, though they come in their sources' order.

Bundles are taken in shuffled order, as many at a time as fit the space: a round. Its clips wait, mostly on
disk, and are then written in the pack's order. So a corpus that fits is shuffled whole, and in a larger one
each stretch of the shards mixes one round's bundles. A bundle that is larger than the space, as one archive
can be, is shuffled a spaceful at a time. A stopped pack makes only its last round again.
"""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from ..._base.errors import SettingsError
from ..._base.hashing import Ints
from ..._base.scratch import Shelf, temporary_space
from ..._base.wording import option
from ..._storage.local import read_range
from .survey import Survey
from .tars import Clip

Made = tuple[int, Clip | str]  # A row's number with its clip, or with the reason why it has none.
Make = Callable[[Iterable[Ints]], Generator[Made, None, None]]
_IN_MEMORY = 256 << 20
_CLIP_OVERHEAD = 3000  # Bytes of tar headers and JSON.


def in_pack_order(
    survey: Survey, make: Make, start: int, room: int, shuffle: bool
) -> Generator[Made, None, None]:
    """The pack's clips from position `start` on. `make` gives those of some bundles, in any fixed order."""
    order = survey.order
    if not survey.is_bundled:
        yield from make(order[at : at + 1] for at in range(start, len(order)))
        return
    ranks = np.zeros(len(survey.rows), np.int64)
    ranks[order] = np.arange(len(order))
    if shuffle:
        yield from _by_rounds(survey, make, ranks, start, room)
    else:
        with closing(make(_runs(*_bundled(survey, order[start:])))) as made:
            yield from _in_exact_order(made, ranks, start, room)


def _bundled(survey: Survey, numbers: Ints) -> tuple[Ints, Ints]:
    """The rows by bundle, with the bundles in the order of their first rows; and the bundles' bounds."""
    _, firsts, which = np.unique(
        np.frombuffer(survey.bundles, np.uint64)[numbers], return_index=True, return_inverse=True
    )
    moved = np.argsort(firsts[which], kind="stable")
    return numbers[moved], np.flatnonzero(np.diff(which[moved], prepend=-1, append=-1))


def _runs(numbers: Ints, bounds: Ints) -> Iterator[Ints]:
    return (numbers[bounds[at] : bounds[at + 1]] for at in range(len(bounds) - 1))


def _by_rounds(survey: Survey, make: Make, ranks: Ints, start: int, room: int) -> Iterator[Made]:
    numbers, bounds = _bundled(survey, survey.order)
    counts, sizes = np.diff(bounds), np.frombuffer(survey.sizes, np.uint64)[numbers].astype(np.int64)
    # The rows of a stream or a recording each have the size of that whole source.
    are_cells = np.frombuffer(survey.kinds, np.uint8)[numbers[bounds[:-1]]] == survey.PARQUET
    needs = np.where(are_cells, np.add.reduceat(sizes, bounds[:-1]), sizes[bounds[:-1]])
    ends = np.concatenate([[0], np.cumsum(needs + _CLIP_OVERHEAD * counts)])
    cuts = [0]  # The first bundle of each round.
    while cuts[-1] < len(counts):
        cuts.append(max(cuts[-1] + 1, int(ends.searchsorted(ends[cuts[-1]] + 0.95 * room, "right")) - 1))
    current = int(bounds[cuts].searchsorted(start, "right")) - 1
    first = cuts[current]
    with closing(make(_runs(numbers, bounds[first:]))) as made, closing(_Shuffler(ranks, room)) as shuffler:
        shuffled = shuffler.shuffled(made, np.diff(bounds[cuts[current:]]).tolist())
        # A tar's checksum comes after its last clip, so the passes must end before the pack does.
        yield from islice(chain(shuffled, made), start - int(bounds[first]), None)


class _Shuffler:
    """Sorts clips by rank, `room` bytes at a time.

    Moving a clip's bytes costs a good part of decoding them. So some clips stay in memory, and the others'
    bytes go to the file and back as they are, not through pickle. One file serves all rounds, since writing
    over cached pages is cheaper than getting new ones.
    """

    def __init__(self, ranks: Ints, room: int) -> None:
        self._ranks, self._room = ranks, room
        with temporary_space():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def shuffled(self, made: Iterator[Made], rounds: list[int]) -> Iterator[Made]:
        """`rounds` has the number of clips in each."""
        leaving: list[Made | _Extent] = []
        for count in rounds:
            clips = islice(made, count)
            while waiting := (yield from self._filled(clips, leaving)):
                leaving = [waiting.pop(rank) for rank in sorted(waiting, reverse=True)]
        while leaving:
            yield self._load(leaving.pop())

    def _filled(
        self, made: Iterator[Made], leaving: list["Made | _Extent"]
    ) -> Generator[Made, None, dict[int, "Made | _Extent"]]:
        """Takes in a spaceful, and meanwhile gives out the last one, so that the workers need not stand idle.

        The first clips come into memory as the old ones leave it. The file is free only when all have left.
        """
        waiting: dict[int, Made | _Extent] = {}
        size, count, in_memory = 0, len(leaving), min(self._room // 3, _IN_MEMORY)
        self._file.seek(0)
        for number, clip in made:
            # Not what is really written: the size of a pickle may differ between two runs.
            size += _CLIP_OVERHEAD // 3 + (clip.size + clip.size // 100 if isinstance(clip, Clip) else 0)
            free = in_memory - size - _CLIP_OVERHEAD * len(waiting)
            while leaving and len(leaving) * in_memory > count * free:
                yield self._load(leaving.pop())
            stays = isinstance(clip, str) or free > 0
            waiting[int(self._ranks[number])] = (number, clip) if stays else self._store(number, clip)
            if size >= self._room:
                break
        while waiting and leaving:
            yield self._load(leaving.pop())
        with temporary_space():
            self._file.flush()
        return waiting

    def _store(self, number: int, clip: Any) -> "_Extent":
        start, described = self._file.tell(), pickle.dumps((number, clip._replace(pieces=[])))
        with temporary_space():
            self._file.writelines([described, *clip.pieces])
        return _Extent(start, len(described), clip.size)

    def _load(self, item: "Made | _Extent") -> Made:
        if not isinstance(item, _Extent):
            return item
        data = memoryview(read_range(self._file.fileno(), item.start, sum(item)))
        number, clip = pickle.loads(data[: item.described])
        return number, clip._replace(pieces=[data[item.described :]])


class _Extent(NamedTuple):
    """Where a clip waits in the file: first its pickled description, and then its bytes."""

    start: int
    described: int
    size: int


def _in_exact_order(made: Iterator[Made], ranks: Ints, turn: int, room: int) -> Iterator[Made]:
    with closing(Shelf[Made](room)) as early:
        for number, clip in made:
            if ranks[number] != turn:
                early.put(int(ranks[number]), (number, clip))
                if early.nbytes > room:
                    raise SettingsError(
                        "The list is in another order than its audio, and the clips that wait for their "
                        f"turn have filled the scratch space. Leave out {option('shuffle', False)}, or "
                        f"raise {option('scratch_size')}."
                    )
                continue
            yield number, clip
            while (turn := turn + 1) in early.keys():  # noqa: SIM118
                yield early.get(turn)
                early.remove(turn)
