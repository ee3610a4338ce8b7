"""Plans for mel.c."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fft import fft_plan

_STYLES = ("kaldi", "centred", "magnitudes", "whisper")
_MAX_WINDOW, _MAX_BINS, _MAX_HOP = 1 << 15, 1 << 12, 1 << 24


def mel_plan(
    style: str,
    window: NDArray[Any],
    hop: int,
    n_fft: int,
    filters: NDArray[Any],
    floor: float,
    dither: float = 0.0,
) -> bytes | None:
    """None for sizes that the kernel lacks. `filters` is [bins, bins of the spectrum]."""
    half = n_fft // 2
    fits = n_fft % 2 == 0 and n_fft <= _MAX_WINDOW and len(filters) <= _MAX_BINS and hop <= _MAX_HOP
    if not fits or not (fft := fft_plan(half)):
        return None
    # A centred window has zeros on both sides. Leaving those in front out turns only the spectrum's phases.
    lead = 0 if style == "kaldi" else half - (n_fft - len(window)) // 2
    bands = [np.flatnonzero(weights) for weights in filters]
    spans = [(band[0], band[-1] + 1) if len(band) else (0, 0) for band in bands]
    excess = 2 if style == "magnitudes" else 4  # The kernel's spectrum is twice too large.
    parts: list[NDArray[Any]] = [
        np.array([_STYLES.index(style), len(window), hop, lead, len(filters)], np.int32),
        np.array([floor, dither], np.float32),
        np.frombuffer(fft, np.uint8),
        window.astype(np.float32),
        np.exp(-1j * np.pi / half * np.arange(half // 2 + 1)).astype(np.complex64),
        np.array([[start for start, _ in spans], [stop - start for start, stop in spans]], np.int32),
        *(
            (weights[slice(*span)] / excess).astype(np.float32)
            for weights, span in zip(filters, spans, strict=True)
        ),
    ]
    return b"".join(part.tobytes() for part in parts)
