"""Laying one clip's files and fields out as a stretch of a tar."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._base.errors import ManifestError
from ..._format import Member, Schema
from .keys import member_stem
from .rejections import json_bytes
from .tars import Clip, tar_entries

ABSENT_FIELD = "wdsaudio_absent"  # In the JSON of a clip that lacks some audio: the names of those fields.
KEY_FIELD = "wdsaudio_key"  # In the JSON of a clip whose key cannot be a file's name.


class MemberFile(NamedTuple):
    """An audio file or an array, with its description for the sidecar."""

    extension: str
    data: bytes
    member: Member


ABSENT = MemberFile("", b"", Member(0, b""))  # Audio that a clip lacks. The tar has no file for it.


class Assembler:
    """Names a clip's files as WebDataset groups them, and adds its JSON and its class id."""

    def __init__(self, schema: Schema) -> None:
        further = [name for name in schema.members if name != "audio"]
        self._infixes = {"audio": "", **{name: "." + re.sub(r"[^\w-]", "_", name)[:32] for name in further}}
        # WebDataset lowers the case of all that follows the key.
        if len({infix.lower() for infix in self._infixes.values()}) != len(self._infixes):
            raise ManifestError(f"The fields {further} are too alike to name files in a tar. Rename them.")
        self._class_ids = {name: id for id, name in enumerate(schema.labels) if schema.label_kind == "class"}

    def file_name(self, key: str, member: str, extension: str) -> str:
        return f"{member_stem(key)}{self._infixes[member]}.{extension}"

    def clip(
        self, key: str, fields: Mapping[str, Any], files: Mapping[str, MemberFile], seconds: float
    ) -> Clip:
        """`fields` holds the label as it is stored."""
        stem, notes = member_stem(key), dict[str, Any]()
        present = {name: file for name, file in files.items() if file is not ABSENT}
        if stem != key:
            notes[KEY_FIELD] = key
        if len(present) < len(files):
            notes[ABSENT_FIELD] = [name for name in files if name not in present]
        entries = [(self.file_name(stem, name, file.extension), file.data) for name, file in present.items()]
        entries.append((f"{stem}.json", json_bytes({**fields, **notes} if notes else fields)))
        if self._class_ids:
            entries.append((f"{stem}.cls", str(self._class_ids[fields["label"]]).encode()))
        pieces, offsets = tar_entries(entries)
        # What is absent lies nowhere, and is put beside the clip so that the clip's extent stays small.
        places = dict.fromkeys(files, offsets[0]) | dict(zip(present, offsets, strict=False))
        members = {name: (places[name], file.member) for name, file in files.items()}
        return Clip(key, fields, members, pieces, sum(map(len, pieces)), seconds)
