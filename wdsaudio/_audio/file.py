"""A file object over `read`, for decoders that pull their input through callbacks."""

import io

from .layout import Read


class CallbackFile:
    """Use it as a context manager around the decoder.

    An error raised in a callback would be printed or replaced. So the decoder sees the end of the file
    instead, and the error is raised on leaving the context, in place of whatever the decoder made of that.
    """

    def __init__(self, read: Read, size: int) -> None:
        self._read = read
        self._size = size
        self._position = 0
        self._error: BaseException | None = None

    def __enter__(self) -> "CallbackFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.raise_read_error()

    def raise_read_error(self) -> None:
        if self._error:
            raise self._error

    def read(self, count: int) -> bytes:
        stop = min(self._position + count, self._size)
        if self._error or stop <= self._position:
            return b""
        try:
            data = bytes(self._read(self._position, stop))
        except BaseException as error:
            self._error = error
            return b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if not 0 <= position < 2**63:
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position
