"""What a column of labels means, and which id each class gets.

Show every label to `LabelSurvey.add`, then `settle()`; the `Labels` that it returns turn each label into
the value to store. Both raise LabelError, to which the caller adds the file and the line or key. Labels
that can be read in two ways raise AmbiguityError.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from .._base.errors import ManifestError, SettingsError
from .._base.wording import option, option_name
from .manifests import AmbiguityError

LABEL_TYPES = ("class", "classes", "number", "text")
MAX_INTEGER_LABEL = 999_999  # Every smaller integer becomes a name in index.json.
MAX_CLASSES_A_CLIP = 65_535

_DIGITS = re.compile(r"[0-9]{1,30}")
_NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_INTEGER = re.compile(r"[+-]?[0-9]+")
_NUMERAL = re.compile(r"[-+\u2212]?\d[\d.,\s]*")  # A number as people and spreadsheets write it.
_UNDECODED = re.compile("[\ud800-\udfff]")  # How Python spells a folder's name that is not UTF-8.
_BETWEEN_CLASSES = re.compile(r"[;|]\s*|,(?!\s)")
_MOST_LISTED = 1000  # Classes, in an option that a message spells out.
_NOT_FINITE = ("nan", "inf", "-inf")
# What can be read in two ways; the options of other readings; and the condition for the present one.
Doubt = tuple[str, dict[str, dict[str, str]], str]


class LabelError(ManifestError):
    """One label cannot be used. `advice` names options of a pack, and `fault` is the message without it."""

    def __init__(self, fault: str, advice: str = "") -> None:
        super().__init__(f"{fault} {advice}".rstrip())
        self.fault, self.advice = fault, advice


class Labels:
    """A settled label type (None: there are no labels) and the class names in the order of their ids."""

    def __init__(self, type: str | None, names: Sequence[str] = ()) -> None:
        self.type = type
        self.names = tuple(names)

    @property
    def kind(self) -> Literal["none", "class", "classes"]:
        """For `Schema.label_kind`."""
        return "class" if self.type == "class" else "classes" if self.type == "classes" else "none"

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def _by_look(self) -> dict[str, str]:
        """With given classes, "Dog" is the class "dog", unless a second one looks like it too."""
        counts = Counter(map(_look, self.names))
        return {look: name for name in self.names if counts[look := _look(name)] == 1}

    @cached_property
    def integers(self) -> bool:
        """Whether each class is the integer of its id."""
        return bool(self.names) and all(name == str(number) for number, name in enumerate(self.names))

    def stored(self, label: Any) -> Any:
        """What the field "label" holds for this label: a name, a list of names, a float or text."""
        if self.type is None:
            return label
        if label is None or (label == "" and self.type in ("class", "number")):
            raise LabelError("it has no label, and others have. Give it one, or leave it out.")
        if self.type == "classes":
            names = list(dict.fromkeys(map(self._known, _several(label))))
            if self.integers and isinstance(label, list) and len(names) < len(label):
                raise LabelError(
                    f"its label {label!r:.80} repeats a class id.",
                    "If the list is a vector, such as a multi-hot one, use "
                    f"{option('label_type', 'number')}.",
                )
            if len(names) > MAX_CLASSES_A_CLIP:
                raise LabelError(f"it has {len(names):,} classes, over the limit of {MAX_CLASSES_A_CLIP:,}.")
            return names
        if self.type == "number":
            return [_number(item) for item in label] if isinstance(label, list) else _number(label)
        if isinstance(label, list):
            if self.type == "text":
                return [_name(item) for item in label]
            raise LabelError(
                f"its label {label!r:.80} is a list, and a clip has one class.",
                f"For several a clip, use {option('label_type', 'classes')}.",
            )
        return _name(label) if self.type == "text" else self._known(label)

    def _known(self, label: Any) -> str:
        name = _name(label)
        if self.integers and _DIGITS.fullmatch(name):
            name = str(int(name))
        if name not in self.ids and (name := self._by_look.get(_look(name)) or name) not in self.ids:
            listed = ", ".join(self.names[:12]) + (", ..." if len(self.names) > 12 else "")
            raise LabelError(
                f"its label {name!r:.80} is not among the classes ({listed}). Fix one or the other."
            )
        return name


class LabelSurvey:
    """`names` fixes the classes. `earlier` are the labels of a dataset that grows: its ids are kept.

    Without `has_options`, the caller takes no options about labels, so messages name none.
    """

    def __init__(
        self,
        label_type: str | None = None,
        names: str | Sequence[str | int] | None = None,
        earlier: Labels | None = None,
        has_options: bool = True,
    ) -> None:
        if label_type is not None and label_type not in LABEL_TYPES:
            raise SettingsError(
                f"{option_name('label_type')} must be one of {', '.join(LABEL_TYPES)}; got {label_type!r}."
            )
        self._fixed = None if names is None else _parse_names(names)
        self._earlier = earlier or Labels(None)
        self._type = label_type or self._earlier.type
        if self._fixed and self._type in ("number", "text"):
            raise SettingsError(
                f"Labels of the type {self._type} have no classes. Leave out {option('labels')}."
            )
        if self._fixed and self._fixed[: len(self._earlier.names)] != self._earlier.names:
            raise SettingsError(
                f"An append keeps the dataset's label ids, so {option_name('labels')} must begin with its "
                f"classes in their order: {','.join(self._earlier.names):.200}."
            )
        self._has_options, self._is_stated = has_options, label_type is not None
        self._bit_widths: set[int] = set()  # The lengths of lists of 0 and 1, and 0 for any other label.
        self._seen: set[str] = set()
        self._suggested: list[str] = []
        self._any = self._lists = False

    @property
    def takes_lists(self) -> bool:
        """Whether commas in a label may part several classes."""
        known = self._fixed or self._earlier.names
        return self._type in (None, "classes") and not any("," in name for name in known)

    def takes_names(self, names: Sequence[str]) -> bool:
        """Whether class ids should be replaced by these names, where a manifest has both."""
        known = Labels("class", self._fixed or self._earlier.names)
        numbered = bool(known.names) and all(map(_DIGITS.fullmatch, known.names))
        # Names may be numbers too, as speakers' are. Then only 0, 1, 2 and so on, in order, are ids.
        are_ids = known.integers or (numbered and not all(map(_DIGITS.fullmatch, names)))
        return self._type != "number" and not are_ids

    def suggest(self, names: Sequence[str]) -> None:
        """The manifest's own classes, whose order holds unless the user or an earlier dataset gives one."""
        self._suggested = list(dict.fromkeys(names))

    def add(self, label: Any) -> None:
        """Take note of one clip's label; None if it has none."""
        if label is None or label == "":
            return
        self._any = True
        self._lists |= isinstance(label, list)
        is_bits = isinstance(label, list) and all(
            type(item) in (int, bool) and item in (0, 1) for item in label
        )
        self._bit_widths.add(len(label) if is_bits else 0)
        if self._type not in ("number", "text"):
            several = isinstance(label, list) or self._type == "classes"
            self._seen.update(map(_name, _several(label) if several else [label]))

    def settle(self) -> Labels:
        if not self._any and self._earlier.type is None:
            if self._fixed or self._type:
                raise LabelError(f"No clip has a label. Name the column with {option('label_column')}.")
            return Labels(None)
        label_type = self._type or self._inferred()
        if label_type in ("number", "text"):
            return Labels(label_type)
        if self._fixed:
            return Labels(label_type, self._fixed)
        labels = Labels(label_type, self._names())
        if not (self._is_stated or self._suggested):
            for fault, readings, as_they_are in self._doubts(labels):
                if self._has_options:
                    raise AmbiguityError(fault, readings | {as_they_are: {"label_type": label_type}})
                raise LabelError(fault, option("label_type"))
        return labels

    def _doubts(self, labels: Labels) -> Iterator[Doubt]:
        if self._type is None and len(self._bit_widths) == 1 and min(self._bit_widths) > 1:
            vectors = {"If they are vectors, such as multi-hot ones": {"label_type": "number"}}
            yield "Every label is a list of 0 and 1, all of one length.", vectors, "If they list class ids"
        if not labels.integers:
            for doubts in (_odd_numerals, _lookalikes, _joined_classes):
                yield from doubts(labels, self._earlier)

    def _inferred(self) -> str:
        numbers = sum(bool(_NUMBER.fullmatch(name)) or name.lower() in _NOT_FINITE for name in self._seen)
        fractions = any(_NUMBER.fullmatch(name) and not _INTEGER.fullmatch(name) for name in self._seen)
        # A stray word among scores is a bad row, not a reason to make each score a class.
        if not (self._fixed or self._suggested) and fractions and 2 * numbers > len(self._seen):
            return "number"
        return "classes" if self._lists else "class"

    def _names(self) -> list[str]:
        known = self._earlier
        if self._suggested and not known.names:
            return [*self._suggested, *sorted(self._seen - set(self._suggested))]
        if self._seen and all(map(_DIGITS.fullmatch, self._seen)) and (known.integers or not known.names):
            largest = max(map(int, self._seen))
            if largest <= MAX_INTEGER_LABEL:
                return [str(number) for number in range(max(largest + 1, len(known.names)))]
            if self._type is None or known.integers:
                raise LabelError(
                    f"Integer labels keep their values as ids, and {largest:,} is over the limit of "
                    f"{MAX_INTEGER_LABEL:,}.",
                    f"Use {option('label_type', 'class')} to number the classes afresh, or "
                    f"{option('label_type', 'number')} if they are measurements.",
                )
        seen = {str(int(n)) if known.integers and _DIGITS.fullmatch(n) else n for n in self._seen}
        return [*known.names, *sorted(seen - set(known.names))]


def _odd_numerals(labels: Labels, earlier: Labels) -> Iterator[Doubt]:
    """One label that is no id would shift the ids of the others."""
    names = labels.names
    odd = [name for name in names[len(earlier.names) :] if not _DIGITS.fullmatch(name)]
    are_numerals = 2 * sum(bool(_NUMERAL.fullmatch(name)) for name in names) > len(names)
    if odd and are_numerals and (earlier.integers or not earlier.names):
        readings, largest = {}, max(map(int, filter(_DIGITS.fullmatch, names)), default=0)
        if 0 < largest < _MOST_LISTED:
            ids = {"labels": ",".join(map(str, range(largest + 1))), "on_error": "skip"}
            readings["To keep the numbers as ids, and leave out the other rows"] = ids
        if all(map(_NUMBER.fullmatch, names)):
            readings["If they are measurements"] = {"label_type": "number"}
        fault = f"Most labels look like class ids, but {odd[0]!r:.80} is not a non-negative integer."
        yield fault, readings, "If all are classes, to be numbered afresh"


def _lookalikes(labels: Labels, earlier: Labels) -> Iterator[Doubt]:
    new, firsts = labels.names[len(earlier.names) :], dict[str, str]()
    for name in (*earlier.names, *sorted(new, key=lambda name: (name != _look(name), name))):
        firsts.setdefault(_look(name), name)
    for name in (name for name in new if firsts[_look(name)] != name):
        fault = f"The labels {firsts[_look(name)]!a:.80} and {name!a:.80} look alike."
        kept = [*earlier.names, *(each for each in new if firsts[_look(each)] == each)]
        if len(kept) < _MOST_LISTED and "," not in "".join(kept):
            yield fault, {"If they are one class": {"labels": ",".join(kept)}}, "If they are two"
        else:
            yield f"{fault} If they are one class, spell them the same.", {}, "If they are two"


def _joined_classes(labels: Labels, earlier: Labels) -> Iterator[Doubt]:
    """A name may hold a comma, as AudioSet's "Chirp, tweet" does. Then its parts are no classes."""
    counts = Counter(part for name in labels.names for part in set(_BETWEEN_CLASSES.split(name)))
    for name in labels.names[len(earlier.names) :] if labels.type == "class" else ():
        parts = [part.strip() for part in re.split("[,;|]", name)]
        if parts[1:] and any(part in labels.ids or counts[part] > 1 for part in parts):
            fault = f"The label {name!r:.80} looks like several classes."
            if "," in name:
                yield fault, {"If commas part classes": {"label_type": "classes"}}, "If it is one class"
            else:
                yield f"{fault} If it is, part them by commas.", {}, "If it is one class"


def _look(name: str) -> str:
    """One spelling for names that differ only in letter case, spaces, a final point or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _parse_names(names: str | Sequence[str | int]) -> tuple[str, ...]:
    if isinstance(names, set | frozenset):
        raise SettingsError("labels must be in the order of their ids, and a set has none. Give a list.")
    parsed = (
        tuple(name.strip() for name in names.split(",")) if isinstance(names, str) else tuple(map(str, names))
    )
    if not parsed or "" in parsed or len(set(parsed)) != len(parsed):
        raise SettingsError(f"{option_name('labels')} must be distinct, non-empty names; got {names!r:.200}.")
    return parsed


def _several(label: Any) -> list[Any]:
    if isinstance(label, str):
        return [name.strip() for name in label.split(",") if name.strip()]
    return label if isinstance(label, list) else [label]


def _name(label: Any) -> str:
    if not isinstance(label, str | int | float):
        raise LabelError(
            f"its label {label!r:.80} is not a name or a number.", f"Use another {option('label_column')}."
        )
    name = str(label)
    if _UNDECODED.search(name):
        raise LabelError(f"its label {name!r:.80} is not UTF-8 text. Rename it.")
    return name


def _number(label: Any) -> float:
    text = str(int(label)) if isinstance(label, bool) else _name(label).strip()
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        raise LabelError(
            f"its label {label!r:.80} is not a finite number.",
            f"Fix it, or use {option('label_type', 'class')} or {option('label_type', 'text')}.",
        )
    return float(text)
