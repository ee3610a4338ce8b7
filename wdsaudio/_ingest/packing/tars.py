"""Writing tar shards, and telling them from tars that others wrote."""

import io
import re
import tarfile
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import xxhash

from ..._base.errors import NotFoundError
from ..._format import Member, Schema, Shard, SidecarWriter
from ..._storage import Store

SHARD_FILE = re.compile(r"shard-([0-9]{6,})\.(tar|clips)")
END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)
_COPY_BYTES = 1 << 15  # A smaller file is cheaper to copy than to write by itself.
_OWNER = "wdsaudio"  # In every header, so that an overwrite knows which tars it may remove.


class Clip(NamedTuple):
    """A clip as it goes into a tar. Members' offsets count from the clip's first header."""

    key: str
    fields: Mapping[str, Any]
    members: Mapping[str, tuple[int, Member]]
    pieces: list[bytes]
    size: int
    seconds: float


def tar_name(number: int) -> str:
    return f"shard-{number:06d}.tar"


def sidecar_name(tar: str) -> str:
    return tar.removesuffix(".tar") + ".clips"


def _library_header(name: str, size: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size, info.uname = size, _OWNER
    return info.tobuf(tarfile.PAX_FORMAT, "utf-8")


_BLANK = _library_header("", 0)
_BLANK_SUM = sum(_BLANK[100:124] + _BLANK[136:148] + b" " * 8 + _BLANK[156:])


def tar_header(name: str, size: int) -> bytes:
    """What tarfile writes, sooner: its headers for a short clip cost as much as decoding the clip."""
    if len(name) > 100 or not name.isascii():
        return _library_header(name, size)
    text, length = name.encode(), b"%011o\0" % size
    checksum = b"%06o\0 " % (_BLANK_SUM + sum(text) + sum(length))
    return b"".join((text, _BLANK[len(text) : 124], length, _BLANK[136:148], checksum, _BLANK[156:]))


def tar_entries(files: Iterable[tuple[str, bytes]]) -> tuple[list[bytes], list[int]]:
    """The pieces of a tar that hold these files, and where each file's bytes begin among them."""
    pieces, offsets, at = [b""], [], 0
    for name, data in files:
        header, padding = tar_header(name, len(data)), bytes(-len(data) % tarfile.BLOCKSIZE)
        if len(data) < _COPY_BYTES:
            pieces[-1] += header + data + padding
        else:
            pieces[-1] += header
            pieces += [data, padding]
        offsets.append(at + len(header))
        at += len(header) + len(data) + len(padding)
    return pieces, offsets


def write_shard(store: Store, number: int, schema: Schema, clips: Iterable[Clip]) -> tuple[Shard, float]:
    """Write a tar and its sidecar. Also returns the seconds of audio in them."""
    name = tar_name(number)
    sidecar, checksum = SidecarWriter(schema.members), xxhash.xxh3_64()
    size, seconds = 0, 0.0
    with store.writer(name) as file:
        for clip in clips:
            members = {field: (size + offset, member) for field, (offset, member) in clip.members.items()}
            sidecar.add(clip.key, clip.fields, members)
            for piece in clip.pieces:
                file.write(piece)
                checksum.update(piece)
            size += clip.size
            seconds += clip.seconds
        file.write(END_OF_TAR)
    checksum.update(END_OF_TAR)
    size += len(END_OF_TAR)
    return sidecar.write(
        store, sidecar_name(name), name=name, size=size, checksum=checksum.hexdigest()
    ), seconds


def written_by_pack(store: Store, name: str) -> bool:
    try:
        with tarfile.open(fileobj=io.BytesIO(store.read(name, 0, 8 * tarfile.BLOCKSIZE)), mode="r:") as tar:
            first = tar.next()
    except (tarfile.TarError, NotFoundError):
        return False
    return first is not None and first.uname == _OWNER
