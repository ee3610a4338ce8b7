"""Probe, decode, resample and encode audio. Knows nothing of tars, storage or torch.

Bad audio raises DataError with the cause and the cure; callers add the file or key.
"""

from .decoders import window
from .decoding import decode, decode_bytes, probe
from .encoding import encode_array, transcode
from .layout import Layout, Probe, Read, may_gain_table
from .rendering import render
from .segments import cut

__all__ = [
    "Layout",
    "Probe",
    "Read",
    "cut",
    "decode",
    "decode_bytes",
    "encode_array",
    "may_gain_table",
    "probe",
    "render",
    "transcode",
    "window",
]
