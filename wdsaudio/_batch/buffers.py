"""Memory for batches, used again once nothing refers to it: fresh pages cost more than decoding WAV."""

import math
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float32]


class Buffers:
    """Remembers the last `spare` blocks of memory that it gave out for each column.

    It asks a weak reference whether a block is still in use. A callback would do as well, but Python drops a
    KeyboardInterrupt that arrives inside one.
    """

    def __init__(self, spare: int, pinned: bool) -> None:
        self._spare, self._pinned = spare, pinned
        self._lock = threading.Lock()
        self._given: dict[str, deque[tuple[Floats, weakref.ref[Floats]]]]
        self.release()
        # In a worker process, gives so many bytes that reach the training process uncopied, if it has them.
        self.shared: Callable[[int], NDArray[Any] | None] | None = None
        # glibc keeps freed memory up to twice the largest block that it has seen freed. Batches are never
        # freed here, so without this it would return the decoders' scratch memory after every clip.
        np.empty(8 << 20, np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, (self._spare, self._pinned)

    def take(self, name: str, shape: tuple[int, ...]) -> tuple[Floats, torch.Tensor]:
        """Uninitialised memory, as an array and as a tensor."""
        if self._pinned:  # torch keeps a pool of pinned memory, and knows when copies from it have ended.
            tensor = torch.empty(shape, dtype=torch.float32, pin_memory=True)
            return tensor.numpy(), tensor
        count = math.prod(shape)
        shared = self.shared(4 * count) if self.shared else None
        array = (self._reused(name, count) if shared is None else shared.view(np.float32)).reshape(shape)
        return array, torch.from_numpy(array)

    def release(self) -> None:
        self._given = defaultdict(partial(deque, maxlen=self._spare))

    def _reused(self, name: str, count: int) -> Floats:
        with self._lock:
            given, memory = self._given[name], None
            for at in range(len(given) - 1, -1, -1):  # The latest is the likeliest to be in the CPU's cache.
                if given[at][1]() is None:
                    memory = given[at][0]
                    del given[at]
                    break
            if memory is None or not count <= len(memory) <= 4 * count:
                memory = np.empty(count + count // 8, np.float32)
            # Every view and tensor that is made from this array keeps it alive, and so the block in use.
            array = np.frombuffer(memory.data, np.float32, count)
            given.append((memory, weakref.ref(array)))
        return array
