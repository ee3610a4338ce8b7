"""The labels of a dataset that exists, which new and corrected ones must fit."""

from .._format import Index
from .._ingest.labels import Labels


def labels_in(index: Index) -> Labels:
    if index.schema.label_kind != "none":
        return Labels(index.schema.label_kind, index.schema.labels)
    kinds = {kind for section in index.sections for kind in section.fields.get("label", ())}
    return Labels("text" if "text" in kinds else "number" if kinds & {"float", "floats"} else None)
