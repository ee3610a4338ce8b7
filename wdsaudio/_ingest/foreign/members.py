"""What one member of a tar is, judged by its extension, and what is kept of it once its bytes are gone."""

import json
import posixpath
from typing import Any, Literal, NamedTuple

from ..._audio import probe
from ..._base.errors import DataError
from ..._base.extensions import AUDIO_EXTENSIONS
from ..._format import array_member, audio_member
from ..._storage.tar import NOT_IN_PLACE, TarMember

Kind = Literal["audio", "array", "json", "text", "pickle", "other"]

MAX_TEXT_BYTES = 1 << 24
_MAX_APPLE_DOUBLE_BYTES = 1 << 20
_EXTENSIONS: dict[Kind, str] = {
    # Lhotse writes "original" for audio that it keeps in its source's format.
    "audio": " ".join([*AUDIO_EXTENSIONS, "audio", "original"]),
    "array": "npy",
    "json": "json",
    "text": "cls text transcript txt",
    "pickle": "pickle pkl pt pth pyd",
}
_KINDS = {extension: kind for kind, extensions in _EXTENSIONS.items() for extension in extensions.split()}
_IGNORED = ("pickle", "other")
_APPLE_DOUBLE = b"\0\5\x16\7"  # The tar of macOS puts a "._NAME.wav" of attributes beside each file.


class Described(NamedTuple):
    """A member of a tar, without its bytes."""

    name: str
    stem: str  # The name up to its last dot.
    extension: str
    kind: Kind
    offset: int
    owner: str
    value: Any = None  # A Member for audio and arrays, else the parsed content.
    fault: str | None = None

    @property
    def ignored(self) -> bool:
        return self.kind in _IGNORED


def _named(name: str, label_column: str | None) -> tuple[str, str, Kind]:
    """The stem, extension and kind. A member whose extension is `label_column` is read as text."""
    stem, extension = posixpath.splitext(name)
    extension = extension[1:].lower()
    return (
        stem,
        extension,
        _KINDS.get(extension, "text" if extension == (label_column or ".").lower() else "other"),
    )


def size_fault(name: str, size: int, label_column: str | None) -> str | None:
    """Why a member is refused for its header alone."""
    if size > MAX_TEXT_BYTES and _named(name, label_column)[2] in ("json", "text"):
        return f"{name}: its {size:,} bytes are over the limit of {MAX_TEXT_BYTES:,} for text. Shorten it."
    return None


def is_worth_reading(name: str, size: int, label_column: str | None) -> bool:
    if size <= _MAX_APPLE_DOUBLE_BYTES:  # Such a file has any extension, and only its bytes tell.
        return True
    return _named(name, label_column)[2] not in _IGNORED and not size_fault(name, size, label_column)


def describe(member: TarMember, data: bytes | None, label_column: str | None) -> Described:
    stem, extension, kind = _named(member.name, label_column)
    if data and data.startswith(_APPLE_DOUBLE):
        return Described(member.name, member.name, "AppleDouble", "other", member.offset, member.owner)
    described = Described(member.name, stem, extension, kind, member.offset, member.owner)
    if fault := size_fault(member.name, member.size, label_column):
        return described._replace(fault=fault)
    try:
        return described if described.ignored else described._replace(value=_value(kind, data))
    except DataError as error:
        return described._replace(fault=f"{member.name}: {error}")


def _value(kind: Kind, data: bytes | None) -> Any:
    if data is None:
        raise DataError(NOT_IN_PLACE)
    if kind == "audio":
        return audio_member(data, probe(data))
    if kind == "array":
        return array_member(data)
    try:
        text = data.decode("utf-8-sig")
        return json.loads(text) if kind == "json" else text.strip()
    except (ValueError, RecursionError) as error:
        raise DataError(f"it is not valid UTF-8 {kind} ({error}). Correct it.") from None
