"""The labels of foreign samples: as for a manifest, unless the tars already give each class an id."""

from collections.abc import Sequence
from contextlib import suppress

from ..._base.errors import ManifestError
from ..._base.wording import option
from ..._format import Index
from ..labels import MAX_INTEGER_LABEL, LabelError, Labels, LabelSurvey
from .samples import TarSamples
from .scan import IndexOptions


class Classes:
    """Is shown every tar's samples, and then settles their kind of label and its ids."""

    def __init__(self, options: IndexOptions) -> None:
        self._survey = LabelSurvey(options.label_type, options.labels)
        self._chosen = bool(options.label_column or options.label_type or options.labels)
        self._pairs: set[tuple[str, str]] = set()  # The text of a .cls member, and the label beside it.
        self._own = True
        self._lists = False
        self._checksums: set[str] = set()

    def add(self, tar: TarSamples) -> None:
        self._own &= tar.own or not tar.samples
        self._checksums |= {tar.checksum} - {""}
        for sample in tar.samples:
            label = sample.fields.get("label")
            with suppress(LabelError):  # It comes again when the label is stored.
                self._survey.add(label)
            self._lists |= isinstance(label, list) and any(isinstance(name, str) for name in label)
            if sample.class_id is not None:
                self._pairs.add((sample.class_id, "" if isinstance(label, list) else str(label)))

    def settle(self, beside: Sequence[Index]) -> Labels:
        """Only the index beside our own tars knows the classes that they lack, and the ids in lists."""
        if self._chosen:
            return self._survey.settle()
        whole = (index for index in beside if self._checksums <= {shard.checksum for shard in index.shards})
        if self._own and (packed := next(whole, None)):
            kind = packed.schema.label_kind
            has_labels = any("label" in section.columns for section in packed.sections)  # As packed.
            return Labels(kind, packed.schema.labels) if has_labels else Labels(None)
        if self._pairs and not self._lists:
            return Labels("class", self._names_by_id())
        # `pack` writes a .cls for a class, so its other single labels are numbers or text.
        return Labels(None) if self._own and not self._lists else self._survey.settle()

    def _names_by_id(self) -> list[str]:
        digits = len(str(MAX_INTEGER_LABEL))
        names = {int(text): name for text, name in self._pairs if text.isdecimal() and len(text) <= digits}
        used = set(names.values())
        if not len(self._pairs) == len(names) == len(used):
            raise ManifestError(
                f"The .cls members and the labels beside them do not pair up as ids and names: "
                f"{sorted(self._pairs)!r:.200}. Choose one with {option('label_column', 'cls')} or "
                f"{option('label_column', 'label')}."
            )
        gaps = (
            f"unused {number}" if str(number) in used else str(number) for number in range(max(names) + 1)
        )
        return [names.get(number, gap) for number, gap in enumerate(gaps)]
