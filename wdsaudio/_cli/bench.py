"""`wdsaudio bench`."""

from typing import Annotated

import typer

from .._base.arguments import checked_int, refuse_if
from .._base.threads import MAX_WORKERS
from .info import Sources
from .options import StorageOptions, parse_storage_options
from .terminal import say

_ADVICE = {
    "decoding": "More cores help. So does packing with --codec wav and --sample-rate, at the cost of space.",
    "storage": "Give the Loader a cache_dir, or use faster storage, or pack with --codec flac or opus.",
}


def bench(
    sources: Sources,
    batch_size: Annotated[int, typer.Option(help="Clips a batch.")] = 32,
    seconds: Annotated[float, typer.Option(help="Length of a crop.")] = 3,
    batch_seconds: Annotated[
        float | None, typer.Option(help="Load whole clips, this many seconds a batch, instead of crops.")
    ] = None,
    sample_rate: Annotated[int, typer.Option(help="Rate of the batches.")] = 16_000,
    num_workers: Annotated[int, typer.Option(help="Worker threads.")] = 4,
    duration: Annotated[float, typer.Option(min=0, help="Seconds for each of the two runs.")] = 5,
    storage_options: StorageOptions = None,
) -> None:
    """Time loading a dataset, and say whether storage or decoding limits it."""
    from .._batch.fitting import to_frames
    from .._dataset.dataset import Dataset
    from .diagnosis import diagnose

    dataset = Dataset(sources, parse_storage_options(storage_options))
    dataset._require_audio("`wdsaudio bench`")
    crops = batch_seconds is None
    # The Loader checks these too, but its messages name Python's arguments.
    checked_int("--batch-size", batch_size)
    checked_int("--sample-rate", sample_rate, 1_000, 768_000)
    checked_int("--num-workers", num_workers, 0, MAX_WORKERS)
    if batch_seconds is None:
        to_frames("--seconds", seconds, sample_rate)
    else:
        to_frames("--batch-seconds", batch_seconds, sample_rate)
        longest = dataset.durations.max()
        refuse_if(longest > batch_seconds, f"The longest clip takes {longest:.2f} s. Raise --batch-seconds.")
    diagnosis = diagnose(
        dataset,
        duration,
        batch_size=batch_size if crops else None,
        seconds=seconds if crops else None,
        batch_seconds=batch_seconds,
        sample_rate=sample_rate,
        num_workers=num_workers,
    )
    stored, warm = diagnosis
    say(
        f"From storage  {stored.clips_a_second:,.0f} clips/s, {stored.audio_seconds_a_second:,.0f}x real "
        f"time, {stored.bytes_a_second / 1e6:,.1f} MB/s, first batch in {stored.first_batch_seconds:.2f} s\n"
        f"From memory   {warm.clips_a_second:,.0f} clips/s\n"
        f"Limited by {diagnosis.limit}. {_ADVICE[diagnosis.limit]}"
    )
