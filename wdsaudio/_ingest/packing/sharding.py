"""Filling shards with the surveyed rows, from where the journal stands."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing

from ..._base.errors import ManifestError
from ..._base.escaping import printable
from ..._base.hashing import Ints
from ..._base.progress import Show
from ..._base.threads import map_in_order
from ..._storage import Folder
from .appending import only_new
from .clips import ClipMaker
from .destination import Destination
from .fetching import NO_READ_AHEAD, Fetcher
from .journal import Finished, Journal
from .rejections import skip_hint
from .settings import PackSettings
from .shuffling import Made, in_pack_order
from .survey import Survey
from .tars import END_OF_TAR, Clip, write_shard

_REQUESTS_AT_ONCE = 16  # Workers that fetch a file each mostly wait.


def write_shards(
    destination: Destination,
    journal: Journal,
    settings: PackSettings,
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


def made_clips(
    survey: Survey, files: Folder, settings: PackSettings, journal: Journal, workers: int, show: Show
) -> Generator[tuple[int, Clip], None, None]:
    """The clips from where the journal stands, each with its position. Those that fail go in the journal."""
    total, done, is_over = len(survey.order), itertools.count(journal.position + 1), False

    def advance() -> None:
        if is_over:  # Or a worker would cut its long recording to the end.
            raise CancelledError
        show("Packing", min(next(done), total), total)

    # The rest of the scratch space is for a shard on its way to a bucket, and the recordings that are being
    # cut.
    room = int(0.7 * settings.scratch_size) // (2 if survey.joins_streams else 1)
    maker, fetcher = ClipMaker(survey, files, settings, advance), Fetcher(survey, files, room)

    def make(bundles: Iterable[Ints]) -> Generator[Made, None, None]:
        nonlocal is_over
        with closing(fetcher.tasks(bundles)) as tasks:
            sized = (
                (task, NO_READ_AHEAD if task.is_recording or survey.is_remote else task.size)
                for task in tasks
            )
            threads = max(workers, _REQUESTS_AT_ONCE if survey.is_remote else 0)
            results = map_in_order(lambda task: (task.numbers, maker.make(task)), sized, threads)
            try:
                for numbers, clips in results:
                    for number, clip in zip(numbers, clips, strict=True):
                        if isinstance(clip, str) and settings.on_error == "raise":
                            fault = printable(f"{survey.row(number).place}: {clip}")
                            raise ManifestError(f"{fault}\n{skip_hint()}")
                        yield number, clip
            finally:
                is_over = True
                results.close()

    with closing(in_pack_order(survey, make, journal.position, room, settings.shuffle)) as ordered:
        for position, (number, clip) in enumerate(ordered, journal.position):
            if isinstance(clip, Clip):
                yield position, clip
            else:
                journal.rejected.append((position, number, clip))
