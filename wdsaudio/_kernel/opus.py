"""Finding libopus for opus.c. PyAV's wheels carry it, and its interface does not change."""

import ctypes
from functools import cache

from . import binding

OPUS = 16  # As a read's codec. No index holds it, because a decoder's rate is chosen anew by each loader.
MAX_OPUS_CHANNELS = 8
_FUNCTIONS = ("decoder_get_size", "decoder_init", "decoder_ctl", "decode_float")  # As in opus.h.


def decodes_opus() -> bool:
    """Whether the kernel can. It is given libopus here, so a process that loads no Opus imports no PyAV."""
    module = binding._chosen()[0]
    if module is None or (addresses := _addresses()) is None:
        return False
    module.use_libopus(addresses)
    return True


@cache
def _addresses() -> bytes | None:
    import av.codec.codec

    try:
        library = ctypes.CDLL(
            av.codec.codec.__file__
        )  # Its handle also finds the symbols of what it links to.
        functions = [library[f"opus_multistream_{name}"] for name in _FUNCTIONS]
    except (OSError, AttributeError):
        return None
    return b"".join(bytes(ctypes.cast(function, ctypes.c_void_p)) for function in functions)
