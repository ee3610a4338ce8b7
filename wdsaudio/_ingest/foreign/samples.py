"""A group of members becomes a clip: its audio fields, its arrays and its other fields."""

from typing import Any, NamedTuple

from ..._base.errors import DataError
from ..._base.wording import option_name
from ..._format import Member
from ..manifests import plain_fields
from ..packing.assembly import ABSENT, ABSENT_FIELD, KEY_FIELD
from ..packing.clips import MAX_LENGTH_GAP
from .members import Described

Placed = dict[str, tuple[int, Member]]  # By field name: the offset in the tar, and the description.
OWN = "wdsaudio"  # The owner in the headers of the tars that `pack` writes.


class Sample(NamedTuple):
    key: str
    audio: Placed
    arrays: Placed
    fields: dict[str, Any]
    class_id: str | None = None  # The text of a .cls member that came beside a label's name.

    @property
    def members(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return ("audio", *sorted(self.audio.keys() - {"audio"})), tuple(sorted(self.arrays))

    @property
    def seconds(self) -> float:
        return _seconds(self.audio["audio"][1])


def make_sample(key: str, members: list[Described], audio_column: str | None) -> Sample:
    """Without fields. Raises DataError if the members are no clip."""
    for member in members:
        if member.fault:
            raise DataError(member.fault)
    audio = _by_name(key, [member for member in members if member.kind == "audio"])
    if not audio:
        pickled = any(member.kind == "pickle" for member in members)
        raise DataError(
            f"it has no audio, only {', '.join(member.name for member in members):.300}. "
            + ("Pickles are never loaded. " if pickled else "")
            + "Give it an audio file, such as .flac or .wav."
        )
    main = audio_column or min(audio, key=lambda name: (audio[name].stem != key, name != "audio", name))
    if main not in audio:
        raise DataError(
            f"it has no audio named {main!r}. Give {option_name('audio_column')} one of {list(audio)}."
        )
    gap = max(abs(_seconds(member.value) - _seconds(audio[main].value)) for member in audio.values())
    if gap > MAX_LENGTH_GAP + 1e-9 or (main != "audio" and "audio" in audio):
        raise DataError(
            f"its audio files {[member.name for member in audio.values()]} cannot be one clip's fields, "
            "which need distinct names and equal lengths. Extract the tar and pack it with a manifest."
        )
    arrays = _by_name(key, [member for member in members if member.kind == "array"])
    taken = {"audio", *audio}
    return Sample(
        key,
        {"audio" if name == main else name: (m.offset, m.value) for name, m in audio.items()},
        {f"{name}_npy" if name in taken else name: (m.offset, m.value) for name, m in arrays.items()},
        {},
    )


def with_own_fields(sample: Sample, members: list[Described], label_column: str | None) -> Sample:
    """The sample with the fields of its JSON and text members."""
    documents = _by_name(sample.key, [member for member in members if member.kind == "json"])
    main = next(iter(documents)) if len(documents) == 1 else "json"
    record = dict(documents.pop(main).value) if main in documents and _is_object(documents[main]) else {}
    texts = _by_name(sample.key, [member for member in members if member.kind == "text"])
    class_id = texts.pop("cls").value if "cls" in texts and label_column != "cls" else None
    for name, member in [*documents.items(), *texts.items()]:
        _add(record, name, member.value)
    if members[0].owner == OWN and isinstance(record.get(KEY_FIELD), str):
        sample = sample._replace(key=record.pop(KEY_FIELD))
    if members[0].owner == OWN and isinstance(record.get(ABSENT_FIELD), list):
        place = min(member.offset for member in members)
        absent = {str(name): (place, ABSENT.member) for name in record.pop(ABSENT_FIELD)}
        sample = sample._replace(audio=absent | sample.audio)
    if label_column or members[0].owner != OWN:
        path = {"path": record.pop("path")} if isinstance(record.get("path"), str) else {}
        record = path | plain_fields(record, label_column)
    if class_id is not None and label_column:
        _add(record, "cls", class_id)
    elif class_id is not None and "label" not in record:
        record["label"] = class_id
    elif class_id is not None:
        sample = sample._replace(class_id=class_id)
    return with_fields(sample, record)


def with_fields(sample: Sample, fields: dict[str, Any]) -> Sample:
    """A field that is named like one of the members gives way."""
    for name in fields.keys() & {*sample.audio, *sample.arrays}:
        _add(fields, f"meta_{name}", fields.pop(name))
    return sample._replace(fields=fields)


def _is_object(member: Described) -> bool:
    return isinstance(member.value, dict)


def _add(record: dict[str, Any], name: str, value: Any) -> None:
    while name in record:
        name = f"meta_{name}"
    record[name] = value


def _by_name(key: str, members: list[Described]) -> dict[str, Described]:
    """KEY.noisy.wav is "noisy", and KEY.wav is "wav"."""
    named = {member.stem[len(key) + 1 :] or member.extension: member for member in members}
    if len(named) < len(members):
        raise DataError(
            f"some of {[member.name for member in members]} would be the same field. Rename them."
        )
    return named


def _seconds(member: Member) -> float:
    assert member.probe
    return member.probe.layout.frames / member.probe.layout.rate
