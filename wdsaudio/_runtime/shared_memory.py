"""Passing objects between processes through files in memory that have no name, so no kill can leak one."""

import io
import mmap
import os
import pickle
import tempfile
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._base.frames import round_up

_ALIGNMENT = 64
Parts = list[tuple[int, int]]  # Offset and size of the pickle, then of each array in it.


class _Pickler(pickle.Pickler):
    """Keeps tensors outside the pickle, as arrays, where the receiver can use them in place."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and value.is_cpu and not value.requires_grad:
            try:
                return torch.from_numpy, (value.contiguous().numpy(),)
            except (TypeError, RuntimeError):  # NumPy has no such dtype or layout.
                pass
        return NotImplemented


class Arena:
    """Space in a slot's file, in which a worker builds arrays that `store` then leaves where they are."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._bytes = np.frombuffer(memory, np.uint8)
        self.used = 0

    def take(self, size: int) -> NDArray[Any] | None:
        """None if the file is too small. It grows by what is stored in it, so the next batch will fit."""
        start = self.used
        if start + size > len(self._bytes):
            return None
        self.used += round_up(size, _ALIGNMENT)
        return self._bytes[start : start + size]

    def offset_of(self, data: memoryview) -> int | None:
        offset: int = np.frombuffer(data, np.uint8).ctypes.data - self._bytes.ctypes.data
        return offset if 0 <= offset < self.used else None


class Arenas:
    """A worker's mappings of the slots, kept because mapping afresh costs more than a copy."""

    def __init__(self) -> None:
        self._mappings: dict[int, mmap.mmap] = {}

    def of(self, descriptor: int) -> Arena:
        file = os.fstat(descriptor)
        memory = self._mappings.get(file.st_ino)
        if memory is None or len(memory) < file.st_size:
            memory = self._mappings[file.st_ino] = mmap.mmap(descriptor, 0)
        return Arena(memory)


def store(descriptor: int, value: Any, arena: Arena | None = None) -> Parts:
    arrays: list[pickle.PickleBuffer] = []
    stream = io.BytesIO()
    _Pickler(stream, protocol=5, buffer_callback=arrays.append).dump(value)
    parts, offset = [], arena.used if arena else 0
    for data in [stream.getbuffer(), *(array.raw() for array in arrays)]:
        if arena and (found := arena.offset_of(data)) is not None:
            parts.append((found, len(data)))
            continue
        written = 0
        while written < len(data):
            written += os.pwrite(descriptor, data[written:], offset + written)
        parts.append((offset if written else 0, written))
        offset += round_up(written, _ALIGNMENT)
    return parts


def load(memory: Any, parts: Parts) -> Any:
    """Only ever given what this loader's own processes stored."""
    first, *arrays = (memory[offset : offset + size] for offset, size in parts)
    return pickle.loads(first, buffers=arrays)


def extent(parts: Parts) -> int:
    return max(offset + size for offset, size in parts)


def read_copy(descriptor: int, parts: Parts) -> Any:
    with mmap.mmap(descriptor, extent(parts)) as memory:
        return load(memoryview(bytearray(memory)), parts)


class Slot:
    """A file that carries a task to a worker and the batch back."""

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            self.descriptor = os.memfd_create("wdsaudio-batch")
        else:
            with tempfile.TemporaryFile() as file:
                self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)
        self._memory: mmap.mmap | None = None
        self.is_under_way = False
        self._viewed: weakref.ref[Any] | None = None

    @property
    def is_free(self) -> bool:
        return not self.is_under_way and (self._viewed is None or self._viewed() is None)

    def view(self, parts: Parts) -> Any:
        """The stored value, in place. The slot is free again once none of its arrays is in use."""
        if self._memory is None or len(self._memory) < extent(parts):
            self._memory = mmap.mmap(self.descriptor, 0)
        whole = np.frombuffer(self._memory, np.uint8)
        self._viewed = weakref.ref(whole)
        return load(whole, parts)
