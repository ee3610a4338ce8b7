"""Probe, decode, resample and encode audio. Knows nothing of tars, storage or torch.

Bad audio raises DataError with the cause and the cure; callers add the file or key.
"""

from .cutting import cut
from .encoding import encode_array, transcode
from .extents import extent_of_span
from .layout import AUDIO_EXTENSIONS, Layout, Probe, Read, is_lossless, may_gain_table
from .probing import agrees_with_index, decode_bytes, probe
from .rendering import render
from .spans import decode, decode_span

__all__ = [
    "AUDIO_EXTENSIONS",
    "Layout",
    "Probe",
    "Read",
    "agrees_with_index",
    "cut",
    "decode",
    "decode_bytes",
    "decode_span",
    "encode_array",
    "extent_of_span",
    "is_lossless",
    "may_gain_table",
    "probe",
    "render",
    "transcode",
]
