"""Filling shards with the surveyed rows, from where the journal stands."""

from collections.abc import Generator, Iterator
from contextlib import closing

from ..._base.errors import ManifestError
from ..._base.escaping import printable
from ..._base.progress import Show
from ..._base.threads import map_in_order
from .appending import only_new
from .clips import ClipMaker
from .cuts import Cuts
from .destination import Destination
from .journal import Finished, Journal
from .rejections import skip_hint
from .settings import Settings
from .survey import Survey
from .tars import END_OF_TAR, Clip, write_shard

# Small clips go to a worker several at a time: handing over a task costs as much as decoding one.
_TASK_BYTES = 1 << 20
_TASK_ROWS = 32


def write_shards(
    destination: Destination,
    journal: Journal,
    settings: Settings,
    clips: Iterator[tuple[int, Clip]],
    total: int,
) -> None:
    """Each clip comes with its position among the `total` of the job, so that the journal can resume."""
    store, clips = destination.store, only_new(clips, destination.earlier)
    position, waiting = next(clips, (total, None))

    def one_shard() -> Iterator[Clip]:
        nonlocal position, waiting
        size, count = len(END_OF_TAR), 0
        while waiting and count != settings.shard_clips:
            size += waiting.size
            if count and settings.shard_size and size > settings.shard_size:
                return
            yield waiting
            count += 1
            position, waiting = next(clips, (total, None))

    credit = 0
    while waiting:
        shard, seconds = write_shard(
            store, journal.first + len(journal.finished), journal.schema, one_shard()
        )
        journal.finished.append(Finished(shard, seconds, position))
        # With thousands of tiny shards, saving after each would cost more than they do.
        credit += shard.size
        if credit >= 0:
            credit = -journal.save(store)


class Sharder:
    def __init__(
        self, survey: Survey, settings: Settings, journal: Journal, workers: int, show: Show
    ) -> None:
        self._survey, self._settings, self._journal = survey, settings, journal
        self._workers, self._show = workers, show
        self._position = journal.position

    def write(self, destination: Destination) -> None:
        with closing(Cuts(self._survey, self._settings)) as cuts, closing(self._clips(cuts)) as clips:
            write_shards(destination, self._journal, self._settings, clips, len(self._survey.order))

    def _clips(self, cuts: Cuts) -> Generator[tuple[int, Clip], None, None]:
        order = self._survey.order
        maker = ClipMaker(self._survey, cuts, self._settings)
        cuts.cut_ahead(order[self._position :], self._workers, self._show)
        batches = map_in_order(
            lambda numbers: list(map(maker.make, numbers)), self._tasks(cuts), self._workers
        )
        with closing(batches):
            for batch in batches:
                for clip in batch:
                    if isinstance(clip, Clip):
                        yield self._position, clip
                    elif self._settings.on_error == "skip":
                        self._journal.rejected.append((self._position, clip))
                    else:
                        place = self._survey.row(order[self._position]).place
                        raise ManifestError(f"{printable(f'{place}: {clip}')}\n{skip_hint()}")
                    self._position += 1
                self._show("Packing", self._position, len(order))

    def _tasks(self, cuts: Cuts) -> Iterator[tuple[list[int], int]]:
        numbers: list[int] = []
        size = 0
        for number in map(int, self._survey.order[self._position :]):
            numbers.append(number)
            size += cuts.size(number) or self._survey.sizes[number]
            if size >= _TASK_BYTES or len(numbers) == _TASK_ROWS:
                yield numbers, size
                numbers, size = [], 0
        if numbers:
            yield numbers, size
