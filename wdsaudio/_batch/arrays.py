"""Viewing the stored arrays of a batch, which for tokens would take longer than reading them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format import view_array

_USUAL_HEADER = 128  # NumPy pads the header of an array with a few axes to this many bytes.
_MOST_FORMS = 1 << 14
_forms: dict[bytes, tuple[tuple[int, ...], np.dtype[Any]]] = {}


def view_arrays(files: list[memoryview]) -> list[NDArray[Any]]:
    """For the checked bytes of `.npy` files. Clips of one length have the same header, which is read once."""
    headers = [file[:_USUAL_HEADER].tobytes() for file in files]
    return [
        np.ndarray(form[0], form[1], file, _USUAL_HEADER) if form else _learn(header, file)
        for file, header, form in zip(files, headers, map(_forms.get, headers), strict=True)
    ]


def _learn(header: bytes, file: memoryview) -> NDArray[Any]:
    array = view_array(file)
    is_in_place = array.flags.c_contiguous and not array.flags.owndata
    if is_in_place and header[6:10] == b"\x01\x00" + (_USUAL_HEADER - 10).to_bytes(2, "little"):
        if len(_forms) >= _MOST_FORMS:
            _forms.clear()
        _forms[header] = array.shape, array.dtype
    return array
