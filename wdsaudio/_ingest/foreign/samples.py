"""Which members form a sample, and what it holds: its audio fields, its arrays and its other fields.

WebDataset ends a key at the first dot of the file's name, and WeNet and Lhotse at the last. So
`a.clean.wav a.noisy.wav a.json` is one sample, and `a.1.wav a.1.txt a.2.wav a.2.txt` is two.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..._base.errors import DataError
from ..._base.wording import command, option, option_name
from ..._format import Member
from ..manifests import plain_fields
from ..packing.assembly import ABSENT, ABSENT_FIELD, KEY_FIELD
from ..packing.clips import MAX_LENGTH_GAP
from .members import Described

Placed = dict[str, tuple[int, Member]]  # By field name: the offset in the tar, and the description.
OWN = "wdsaudio"  # The owner in the headers of the tars that `pack` writes.
Group = tuple[str, list[Described]]  # A key and its members.
_UP_TO_FIRST_DOT = re.compile(r"(?:.*/)?\.*[^.]*", re.DOTALL)


class Sample(NamedTuple):
    """A clip in a foreign tar."""

    key: str
    audio: Placed
    arrays: Placed
    fields: dict[str, Any]
    class_id: str | None = None  # The text of a .cls member that came beside a label's name.
    recording: str = ""  # The key of its members, if a manifest gives it another.
    main_audio: str = ""  # The NAME of the main audio's member, KEY.NAME.wav, if it has one.
    excerpt: tuple[int, int, int, int] | None = None  # As a sidecar holds it, if it is a part of its audio.

    @property
    def members(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return tuple(sorted(self.audio, key=lambda name: (name != "audio", name))), tuple(sorted(self.arrays))

    @property
    def seconds(self) -> float:
        return _seconds(self.audio["audio"][1])

    def as_excerpt(self) -> "Sample":
        """With the columns that a saved segment has. A split keeps the segments of a recording together."""
        probe = self.audio["audio"][1].probe
        layout = probe.layout if probe else None
        excerpt = self.excerpt or (0, layout.frames if layout else 0, -1, 0)
        own = {"recording": self.recording, "offset": excerpt[0] / layout.rate if layout else 0.0}
        return self._replace(excerpt=excerpt, fields=self.fields | own)


class TarSamples(NamedTuple):
    """The samples of one tar."""

    number: int
    checksum: str
    own: bool  # Whether `pack` wrote it.
    samples: list[Sample]


def group(members: Iterable[Described], *, keep_dots: bool | None) -> list[Group]:
    """In the order of the tar. Members of a sample need not be adjacent, unless its key comes again.

    `keep_dots` says whether keys end at the last dot or at the first. With None, the members show it.
    """
    families: dict[str, list[tuple[int, Described]]] = defaultdict(list)
    for position, member in enumerate(members):
        families[member.stem if keep_dots else _short_key(member)].append((position, member))
    groups: list[Group] = []
    for key, family in families.items():
        if keep_dots is not False and _keys_keep_dots(key, [member for _, member in family]):
            stems = defaultdict(list)
            for position, member in family:
                stems[member.stem].append((position, member))
            groups += [(stem, run) for stem, placed in stems.items() for run in _runs(placed)]
        else:
            groups += [(key, run) for run in _runs(family)]
    return sorted(groups, key=lambda found: min((m.kind != "audio", m.offset) for m in found[1])[1])


def _short_key(member: Described) -> str:
    match = _UP_TO_FIRST_DOT.match(member.stem)
    return match[0] if match else member.stem


def _keys_keep_dots(key: str, family: list[Described]) -> bool:
    audio = {member.stem for member in family if member.kind == "audio"}
    others = {member.stem for member in family if member.kind != "audio"}
    if others:
        return bool((audio & others) - {key})
    # With nothing but audio to go by, several words are the names of fields, as in a.mix.wav a.s1.wav.
    return len(audio) == 1 or not all(stem[len(key) + 1 :].isidentifier() for stem in audio - {key})


def _runs(placed: list[tuple[int, Described]]) -> Iterator[list[Described]]:
    """One sample; or, if a name comes twice, one for each run of adjacent members with distinct names."""
    repeats = len({member.name for _, member in placed}) < len(placed)
    run: dict[str, Described] = {}
    previous = -1
    for position, member in placed:
        if repeats and run and (member.name in run or position != previous + 1):
            yield list(run.values())
            run = {}
        run[member.name] = member
        previous = position
    yield list(run.values())


def make_sample(key: str, members: list[Described], audio_column: str | None, needs_audio: bool) -> Sample:
    """Without fields. Raises DataError if the members are no clip."""
    for member in members:
        if member.fault:
            raise DataError(member.fault)
    audio = _by_name(key, [member for member in members if member.kind == "audio"])
    arrays = _by_name(key, [member for member in members if member.kind == "array"])
    if not audio:
        # A member of an unknown kind may be the audio. Our own tars say in the JSON that theirs is absent.
        if members[0].owner == OWN or not (needs_audio or any(member.ignored for member in members)):
            return Sample(
                key, {}, {name: (m.offset, m.value) for name, m in arrays.items()}, {}, recording=key
            )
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
            "which need distinct names and equal lengths. If they are the turns of a dialogue, use "
            f"{command('index')} with {option('format', 'dialogues')}."
        )
    taken = {"audio", *audio}
    return Sample(
        key,
        {"audio" if name == main else name: (m.offset, m.value) for name, m in audio.items()},
        {f"{name}_npy" if name in taken else name: (m.offset, m.value) for name, m in arrays.items()},
        {},
        recording=key,
        main_audio=main if audio[main].stem != key else "",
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


def turns(key: str, members: list[Described], label_column: str | None) -> list[Sample]:
    """A clip for each audio file of a sample, in the order of the tar.

    KEY.NAME.txt is the text of KEY.NAME.wav. The sample's other members give fields to all its clips.
    """
    audio = _by_name(key, [member for member in members if member.kind == "audio"])
    stems = {member.stem for member in audio.values()} - {key}
    shared = [member for member in members if member.kind != "audio" and member.stem not in stems]
    if fault := next((member.fault for member in members if member.fault), None):
        raise DataError(fault)
    if not audio or any(member.kind == "array" for member in shared):
        raise DataError(
            "a dialogue needs audio, and each of its arrays the name of one audio file. Rename them."
        )
    common = with_own_fields(Sample(key, {}, {}, {}), shared, label_column).fields if shared else {}
    if "text" in common:  # It is not the transcript of any one clip.
        _add(common, "dialogue_text", common.pop("text"))
    clips = []
    for turn, (name, member) in enumerate(audio.items()):
        own = [member, *(m for m in members if m.kind != "audio" and m.stem == member.stem != key)]
        clip = with_own_fields(make_sample(member.stem, own, None, needs_audio=True), own, None)
        fields = {"role": name} | common | clip.fields | {"dialogue": key, "turn": turn}
        clips.append(clip._replace(key=f"{key}/{turn}", fields=fields))
    return clips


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
    return member.probe.layout.frames / member.probe.layout.rate if member.probe else 0
