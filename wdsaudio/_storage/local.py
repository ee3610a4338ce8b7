"""Files on local disk."""

import errno
import fcntl
import mmap
import os
import secrets
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import IO, BinaryIO

from .._base.errors import NotFoundError, StorageError
from .backend import Bytes, CannotSwapError, ConflictError, FolderEntry, Status, Writer, revision_of
from .cancel import pause

_MOST_DESCRIPTORS = 256
_LARGE_READ = 1 << 20
_UNMEASURED = Status(0, "")
_UNSUPPORTED = (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EXDEV)
_CURES = {
    errno.ENOSPC: "Free some space or choose another disk.",
    errno.EDQUOT: "Free some space or choose another disk.",
    errno.EMFILE: "Raise the limit on open files (ulimit -n).",
}


class Descriptor:
    """Closes with its last reference, so never under another thread's pread, and without a lock."""

    __slots__ = ("number",)
    open_now = 0

    def __init__(self, number: int) -> None:
        self.number = number
        type(self).open_now += 1

    def __del__(self, close=os.close) -> None:  # type: ignore[no-untyped-def]  # `os` is gone at exit.
        type(self).open_now -= 1
        close(self.number)


def _most_descriptors() -> int:
    """For the whole process, however many datasets it opens: a quarter of the limit at most."""
    return max(1, min(_MOST_DESCRIPTORS, os.sysconf("SC_OPEN_MAX") // 4))


# Not an OrderedDict: closing a replaced value lets other threads in while its order is half updated.
_descriptors: dict[tuple[object, str], Descriptor] = {}


def _make_room() -> bool:
    """Whether another file may stay open. One that is dropped here stays open while it is on loan."""
    most = _most_descriptors()
    if Descriptor.open_now >= most:
        with suppress(StopIteration, RuntimeError):  # Another thread may change the dict meanwhile.
            _descriptors.pop(next(iter(_descriptors)), None)
    return Descriptor.open_now < most


def _drop(owner: object) -> None:
    for key in list(_descriptors):
        if key[0] is owner:
            _descriptors.pop(key, None)


def _explain(error: OSError, verb: str, path: str) -> StorageError:
    if verb == "read" and isinstance(error, FileNotFoundError | NotADirectoryError):
        return NotFoundError(f"{path} does not exist. Check the path.")
    cure = _CURES.get(error.errno or 0, "Check the path, its permissions and the disk.")
    return StorageError(f"Cannot {verb} {path}: {error.strerror}. {cure}")


@contextmanager
def _explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _explain(error, verb, path) from error


def local_status(path: str) -> Status:
    found = os.stat(path)
    return Status(found.st_size, f"{found.st_mtime_ns} {found.st_ctime_ns}")


def read_range(descriptor: int, start: int, stop: int) -> Bytes:
    """The bytes up to `stop` or the file's end. One call may give fewer, as on some network file systems."""
    if stop - start >= _LARGE_READ:
        stop = min(stop, os.fstat(descriptor).st_size)  # A damaged index may claim any size.
    if stop - start >= _LARGE_READ:
        # Mapped, because malloc would keep freed blocks for each thread, and so double the memory budget.
        view, done = memoryview(mmap.mmap(-1, stop - start, mmap.MAP_PRIVATE)), 0
        while done < len(view) and (count := os.preadv(descriptor, [view[done:]], start + done)):
            done += count
        return view[:done].toreadonly()
    if stop <= start:
        return b""
    data = os.pread(descriptor, stop - start, start)
    while (done := start + len(data)) < stop and (more := os.pread(descriptor, stop - done, done)):
        data += more
    return data


@contextmanager
def locked(path: str, patience: float) -> Iterator[int]:
    """A descriptor of `path` under a lock that a kill releases. Raises TimeoutError."""
    deadline, nap = time.monotonic() + patience, 0.0005
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have renamed or removed the file.
                held = os.path.samestat(os.fstat(descriptor), os.stat(path))
            except (BlockingIOError, FileNotFoundError):
                held = False
            if held:
                yield descriptor
                return
        finally:
            # Closing is not enough while a forked child has a copy of the descriptor.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)
        if time.monotonic() >= deadline:
            raise TimeoutError
        pause(nap)
        nap = min(2 * nap, 0.025)


def _link(path: str, new_path: str) -> bool:
    """False if the file system has no hard links."""
    try:
        os.link(path, new_path)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return False
        raise
    return True


def _create(draft: str, path: str) -> None:
    try:
        linked = _link(draft, path)  # Unlike a rename, it fails if the name is taken.
    except FileExistsError:
        raise ConflictError.at(path) from None
    if not linked:
        raise CannotSwapError.at(path, "its file system has no hard links")
    with suppress(OSError):
        os.unlink(draft)


def _replace(revision: str, draft: str, path: str) -> None:
    with suppress(FileNotFoundError), open(path, "r+b" if os.access(path, os.W_OK) else "rb") as current:
        try:
            fcntl.flock(current, fcntl.LOCK_EX)  # NFS locks only a file that is open for writing.
        except OSError:
            raise CannotSwapError.at(path, "its file system has no locks") from None
        # A rival that held the lock has put another file under the name.
        in_place = os.path.samestat(os.fstat(current.fileno()), os.stat(path))
        if in_place and revision_of(current.read()) == revision:
            return os.replace(draft, path)
    raise ConflictError.at(path)


def _sync_folder_of(path: str) -> None:
    with suppress(OSError):  # Not every file system can.
        folder = Descriptor(os.open(os.path.dirname(path), os.O_RDONLY))
        os.fsync(folder.number)


class FileWriter:
    """Writes to an open file, and explains a failure by the name that the file is to have."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        self._file, self._path = file, path

    def write(self, data: Bytes, /) -> int:
        with _explained("write", self._path):
            return self._file.write(data)

    def tell(self) -> int:
        return self._file.tell()


class LocalDisk:
    """The `Backend` for paths. It keeps a bounded number of files open for ranged reads."""

    def __init__(self) -> None:
        self._owner = object()
        weakref.finalize(self, _drop, self._owner)

    def read(self, path: str, start: int, stop: int | None, size: int | None) -> Bytes:
        try:
            if stop is None:
                with open(path, "rb") as file:
                    if start:  # A pipe cannot seek, even to 0.
                        file.seek(start)
                    return file.read()
            descriptor = _descriptors.get((self._owner, path)) or self._open(path)
            return read_range(descriptor.number, start, stop)
        except OSError as error:
            descriptor = None  # The traceback would hold it open.
            raise _explain(error, "read", path) from error

    def kernel_file(self, path: str) -> Descriptor | bytes:
        """The open file, or its path as C takes it if too many are open or it cannot be opened now."""
        descriptor = _descriptors.get((self._owner, path))
        if descriptor is None and _make_room():
            with suppress(OSError):  # Whoever reads it next meets the error again, and explains it.
                descriptor = self._open(path)
        return descriptor or os.fsencode(path) + b"\0"

    def _open(self, path: str) -> Descriptor:
        is_kept = _make_room()
        descriptor = Descriptor(os.open(path, os.O_RDONLY))
        if is_kept:
            _descriptors[self._owner, path] = descriptor
        return descriptor

    def status(self, path: str) -> Status:
        try:
            return local_status(path)
        except OSError as error:
            raise _explain(error, "read", path) from error

    def entries(self, path: str) -> list[FolderEntry]:
        """Without sizes, each of which would cost a call."""
        with _explained("list", path), suppress(FileNotFoundError), os.scandir(path) as found:
            return [FolderEntry(entry.name, None if entry.is_dir() else _UNMEASURED) for entry in found]
        return []

    def delete(self, path: str) -> None:
        _descriptors.pop((self._owner, path), None)
        with _explained("delete", path), suppress(FileNotFoundError):
            os.unlink(path)

    def writer(self, path: str) -> AbstractContextManager[Writer]:
        return self._drafted(path, os.replace)

    def swap(self, path: str, data: bytes, revision: str | None) -> None:
        # A file that is swapped in may name others, and the files of the one before may then be deleted.
        # The folder is synced on both sides, so that a power cut cannot undo these steps out of order.
        _sync_folder_of(path)
        with self._drafted(path, _create if revision is None else partial(_replace, revision)) as file:
            file.write(data)
        _sync_folder_of(path)

    def link(self, path: str, new_path: str) -> bool:
        with _explained("write", new_path):
            return _link(path, new_path)

    @contextmanager
    def _drafted(self, path: str, put_in_place: Callable[[str, str], None]) -> Iterator[Writer]:
        folder = os.path.dirname(path)
        draft = os.path.join(folder, f".wdsaudio-{secrets.token_hex(8)}.tmp")
        with _explained("write", path):
            os.makedirs(folder, exist_ok=True)
            file = open(draft, "xb")  # noqa: SIM115  # Errors of the caller's block must pass unchanged.
        try:
            yield FileWriter(file, path)
            with _explained("write", path):
                file.flush()
                # Otherwise a power cut could leave an index that names empty shards.
                os.fsync(file.fileno())
                file.close()
                put_in_place(draft, path)
            _descriptors.pop((self._owner, path), None)
        except BaseException:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                os.unlink(draft)
            raise

    def reader(self, path: str) -> BinaryIO:
        with _explained("read", path):
            return open(path, "rb")

    def close(self) -> None:
        _drop(self._owner)
