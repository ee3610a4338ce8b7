"""`measure`: loudness, peak, bandwidth and the stretches that are not silent, as columns."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import refuse_if
from .._base.threads import map_reads, worker_count
from .._batch.fields import Field
from .._dataset.clip_source import key_hashes
from .._dataset.dataset import Dataset
from .._dataset.samples import ClipAt
from .._ingest.packing.settings import parse_part
from .._storage.locations import Location
from ..transforms._convolution import convolved
from ..transforms._loudness import ABSOLUTE_GATE, gated, k_weighting, step_energies, step_frames
from ..transforms._signal import SignalRows
from .compute import ComputeSummary, compute

_VERSION = "measure 1"  # Change it with any of the definitions below, so that two are never mixed.
_CLIPS_A_BATCH = 128
_STEPS_A_READ = 300  # 30 s, so that a long recording takes no more memory than a short one.
_LEAST_PEAK = 1e-6

# A step is active above both limits, and a pause must last this many steps to end a stretch.
_ACTIVE_LUFS, _ACTIVE_BELOW_LOUDNESS, _PAUSE_STEPS = -60, 30, 3
# A frequency is present above both limits. The second is the level of white noise, 10 dB over 16-bit dither.
_BAND_BELOW_HIGHEST, _BAND_NOISE_DB = 70, -85
_SPECTRUM_SECONDS = 0.02
_KAISER_BETA = 12  # Its side lobes lie 90 dB down, so that no loud band passes for a higher one.


def measure(
    dataset: Location | Dataset,
    *,
    overwrite: bool = False,
    part: str | tuple[int, int] | None = None,
    num_workers: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ComputeSummary:
    """Measure each clip at its own rate and channels, and store four columns for each audio field.

    "loudness" is in LUFS by ITU-R BS.1770, and -70 for silence. "peak" is the highest sample in decibels of
    full scale, and at least -120. "bandwidth" is the highest frequency that the clip holds, in hertz, which
    is far below half the rate in a file that was upsampled. "active" lists the stretches that are not silent
    as `[start, end]` in seconds, and follows crops like any timed events. A further audio field, such as
    "vocals", gets "vocals_loudness" and so on.

    It runs as `compute` does: on all ranks or in parts, going on after a kill, and for new clips alone after
    an append.

    Args:
        dataset: A dataset's folder or URL, or a `Dataset`, which may be a choice of clips.
        overwrite: Measures anew, and replaces columns of these names.
        part: `(i, n)` does part `i` of `n`, counted from 0.
        num_workers: Threads that read and measure. By default one for each core, and more for remote data.
        storage_options: Settings for remote storage.

    Returns:
        The summary that `compute` gives.
    """
    dataset = Dataset(dataset, storage_options)
    index, names = dataset._selections[0].index, dataset._columns.audio
    refuse_if(not names, f"{index.location} has no audio to measure.")
    prefixes = ["" if name == "audio" else f"{name}_" for name in names]
    threads = None if num_workers is None and index.remote else worker_count(num_workers)
    # One loader would bring all clips to one rate and hold each whole, so it gives only their keys.
    hashes = dataset._selections[0].value_hashes("key")
    order = np.argsort(hashes)

    def of_batch(batch: Mapping[str, Any]) -> dict[str, list[Any]]:
        positions = order[np.searchsorted(hashes, key_hashes(batch["key"]), sorter=order)].tolist()
        rows = list(map_reads(partial(_of_clip, dataset, prefixes), positions, threads))
        return {name: [row[name] for row in rows] for name in rows[0]}

    return compute(
        dataset,
        of_batch,
        _CLIPS_A_BATCH,
        fields={f"{prefix}active": Field(kind="spans") for prefix in prefixes},
        version=_VERSION,
        overwrite=overwrite,
        part=parse_part(part) if isinstance(part, str) else part,
        audio=False,
        columns=[],
        num_workers=0,
    )


def _of_clip(dataset: Dataset, prefixes: list[str], position: int) -> dict[str, Any]:
    clip = dataset._clip_at(*dataset._find(position))
    return {
        prefix + name: value
        for member, prefix in enumerate(prefixes)
        for name, value in _of_audio(clip, member, dataset._selections[0].source.is_cut).items()
    }


def _of_audio(clip: ClipAt, member: int, is_cut: bool) -> dict[str, Any]:
    rate = clip.audio(member, 0, 0)[1]
    # A window or a segment counts in frames of the main audio, whose rate may be another.
    scale = clip.audio(0, 0, 0)[1] / rate if is_cut else 1
    step, size = step_frames(rate), 1 << round(rate * _SPECTRUM_SECONDS).bit_length()
    frames, peak, energies, spectrum, spectra = 0, _LEAST_PEAK, [], np.zeros(size // 2 + 1), 0
    while True:
        # A step more on each side gives the filter what it would have heard in the whole recording.
        before, wanted = min(frames, step), _STEPS_A_READ * step
        audio = clip.audio(member, *(round(at * scale) for at in (frames - before, frames + wanted + step)))[
            0
        ]
        own = audio[:, before : before + wanted]
        if not own.size:
            break
        clips = SignalRows(audio[None], [0], [audio.shape[1]])
        weighted = convolved(clips, [k_weighting(rate)])[..., before : before + wanted]
        energies.append(step_energies(clips, weighted, rate))
        powers = _spectra(own, size)
        frames, peak = frames + own.shape[1], max(peak, float(abs(own).max()))
        spectrum, spectra = spectrum + powers.sum(0), spectra + len(powers)
        if audio.shape[1] <= before + wanted:
            break
    if not frames:
        return {
            "loudness": _decibels(ABSOLUTE_GATE),
            "peak": _decibels(peak**2),
            "bandwidth": 0,
            "active": [],
        }
    steps = np.concatenate(energies, axis=1)
    power = max(gated(clips, steps, [frames], rate).item(), ABSOLUTE_GATE)
    return {
        "loudness": _decibels(power),
        "peak": _decibels(peak**2),
        "bandwidth": _bandwidth(spectrum / spectra, rate),
        "active": _active(steps[0], power, frames, rate),
    }


def _spectra(audio: NDArray[np.float32], size: int) -> NDArray[Any]:
    """[frames of all channels, bins], scaled so that white noise has its own power in each bin."""
    length = min(size, audio.shape[1])
    window = np.kaiser(length, _KAISER_BETA)
    window = (window / np.linalg.norm(window)).astype(np.float32)
    frames = audio[:, : audio.shape[1] // length * length].reshape(-1, length)
    bins = np.fft.rfft(frames * window, size, norm="ortho")  # With a norm, NumPy stays in float32.
    powers: NDArray[Any] = (bins.real**2 + bins.imag**2) * size
    return powers


def _bandwidth(spectrum: NDArray[Any], rate: int) -> int:
    least = max(spectrum.max() * _power(-_BAND_BELOW_HIGHEST), _power(_BAND_NOISE_DB))
    return round(int(np.flatnonzero(spectrum > least).max(initial=0)) * rate / (2 * (len(spectrum) - 1)))


def _active(energies: NDArray[Any], power: float, frames: int, rate: int) -> list[list[float]]:
    borders = np.append(np.arange(len(energies)) * step_frames(rate), frames)
    least = max(_power(_ACTIVE_LUFS), power * _power(-_ACTIVE_BELOW_LOUDNESS))
    steps = np.flatnonzero(energies > least * np.diff(borders))
    runs = np.split(steps, np.flatnonzero(np.diff(steps) > _PAUSE_STEPS) + 1) if len(steps) else []
    return [[round(int(borders[at]) / rate, 6) for at in (run[0], run[-1] + 1)] for run in runs]


def _power(db: float) -> float:
    return float(10 ** (db / 10))


def _decibels(power: float) -> float:
    return round(10 * math.log10(power), 2)
