"""Probe, decode, resample and encode audio. Knows nothing of tars, storage or torch.

Bad audio raises DataError with the cause and the cure; callers add the file or key.
"""

from .cutting import cut
from .encoding import encode_array, transcode
from .extents import extent_of_span
from .layout import Layout, Probe, Read, may_gain_table
from .probing import decode_bytes, probe
from .rendering import render
from .spans import decode, decode_span

__all__ = [
    "Layout",
    "Probe",
    "Read",
    "cut",
    "decode",
    "decode_bytes",
    "decode_span",
    "encode_array",
    "extent_of_span",
    "may_gain_table",
    "probe",
    "render",
    "transcode",
]
