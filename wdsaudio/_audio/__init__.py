"""Probe, decode, resample and encode audio. Knows nothing of tars, storage or torch.

Bad audio raises DataError with the cause and the cure; callers add the file or key.
"""

from .cutting import cut
from .encoding import encode_array, transcode
from .layout import AudioLayout, Probe, Read, is_lossless, may_gain_table
from .opus import choose_decoders
from .probing import agrees_with_index, decode_bytes, probe
from .rendering import decode_read, render_reads
from .spans import decode, decode_span, extent_of_span

__all__ = [
    "AudioLayout",
    "Probe",
    "Read",
    "agrees_with_index",
    "choose_decoders",
    "cut",
    "decode",
    "decode_bytes",
    "decode_read",
    "decode_span",
    "encode_array",
    "extent_of_span",
    "is_lossless",
    "may_gain_table",
    "probe",
    "render_reads",
    "transcode",
]
