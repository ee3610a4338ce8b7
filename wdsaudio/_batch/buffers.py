"""Memory for batches, used again once nothing refers to it: fresh pages cost more than decoding WAV."""

import math
import weakref
from collections import deque
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .shared_memory import Room


class Buffers:
    def __init__(self, spare: int, pinned: bool) -> None:
        self._free: deque[NDArray[np.float32]] = deque(maxlen=spare)
        self._leases: dict[int, weakref.ref[Any]] = {}
        self._pinned = pinned
        self.room: Room | None = None  # Taken first: a batch there reaches another process uncopied.
        # glibc keeps freed memory up to twice the largest block that it has seen freed. Batches are never
        # freed here, so without this it would return the decoders' scratch memory after every clip.
        np.empty(8 << 20, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, (self._free.maxlen, self._pinned)

    def take(self, *shape: int) -> tuple[NDArray[np.float32], torch.Tensor]:
        """Uninitialised memory, as an array and as a tensor."""
        if self._pinned:  # torch keeps a pool of pinned memory, and knows when copies from it have ended.
            tensor = torch.empty(shape, dtype=torch.float32, pin_memory=True)
            return tensor.numpy(), tensor
        count = math.prod(shape)
        if self.room and (memory := self.room.take(4 * count)) is not None:
            array = memory.view(np.float32).reshape(shape)
            return array, torch.from_numpy(array)
        try:
            memory = self._free.pop()
        except IndexError:
            memory = None
        if memory is None or not count <= len(memory) <= 4 * count:
            memory = np.empty(count + count // 8, np.float32)
        # Every view and tensor made from the lease keeps it alive, so a batch in use is never reused.
        lease = np.frombuffer(memory.data, np.float32, count)
        self._leases[id(memory)] = weakref.ref(lease, partial(_take_back, self._leases, self._free, memory))
        array = lease.reshape(shape)
        return array, torch.from_numpy(array)

    def release(self) -> None:
        self._free = deque(maxlen=self._free.maxlen)


def _take_back(
    leases: dict[int, Any], free: deque[NDArray[np.float32]], memory: NDArray[np.float32], _: Any
) -> None:
    del leases[id(memory)]
    free.append(memory)
