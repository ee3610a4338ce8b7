"""Uncompressed audio outside plain WAV, read by offset: SPHERE, AIFF, AU, CAF, Wave64, µ-law and A-law.

Plain PCM gets the layout of a PCM WAV file. Codes of one byte are looked up in a table; their
`AudioLayout.detail` is the offset of the first sample << 8 | route.
"""

import re

import numpy as np

from . import ffmpeg, wav
from .layout import A_LAW, MU_LAW, PCM, SIGNED_BYTES, AudioLayout, Read, damaged
from .samples import Samples

EXTENSIONS = ("aiff", "au", "caf", "sph", "w64")
_PLAIN = re.compile(r"pcm_(?:u8|([sf])(16|24|32|64)([lb])e)")
_ROUTES = {"pcm_mulaw": MU_LAW, "pcm_alaw": A_LAW, "pcm_s8": SIGNED_BYTES}


def _expansions() -> dict[int, Samples]:
    """The 16-bit value of every code. In G.711 it has a sign, 3 bits of exponent and 4 of mantissa."""
    codes = np.arange(256)
    exponent, mantissa = ~codes >> 4 & 7, ~codes & 15
    mu_law = ((mantissa * 8 + 132) << exponent) - 132
    exponent, mantissa = (codes ^ 0x55) >> 4 & 7, (codes ^ 0x55) & 15
    a_law = np.where(exponent, (mantissa * 16 + 264) << exponent >> 1, mantissa * 16 + 8)
    sign = np.where(codes & 128, 1, -1)
    values = {MU_LAW: sign * mu_law, A_LAW: sign * a_law, SIGNED_BYTES: codes << 8}
    return {route: table.astype(np.int16) for route, table in values.items()}


EXPANSIONS = _expansions()


def locate(layout: AudioLayout, read: Read) -> AudioLayout | None:
    """The layout that the file has if its samples lie end to end. The caller checks that they do."""
    with ffmpeg.opened(read, layout.size) as container:
        track = container.streams.audio[0]
        codec, offset = track.codec_context.name, next(container.demux(track)).pos
    if offset is None:
        return None
    if codec in _ROUTES:
        return layout._replace(detail=offset << 8 | _ROUTES[codec])
    if not (plain := _PLAIN.fullmatch(codec)):
        return None
    kind, bits, order = plain.groups()
    detail = wav.pcm_detail(offset, int(bits or 8) // 8, is_float=kind == "f", is_big_endian=order == "b")
    return layout._replace(codec=PCM, detail=detail)


def decode_span(layout: AudioLayout, read: Read, start: int, stop: int) -> Samples:
    offset, channels = layout.detail >> 8, layout.channels
    codes = np.frombuffer(read(offset + start * channels, offset + stop * channels), np.uint8)
    if len(codes) != (stop - start) * channels:
        raise damaged("the file ends early")
    return EXPANSIONS[layout.route].take(codes).reshape(-1, channels)
