"""Fast, exact audio loading from plain WebDataset tar shards."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._base.errors import (
    DataError,
    Error,
    ManifestError,
    NotFoundError,
    SettingsError,
    StateError,
    StorageError,
    WorkerError,
)

if TYPE_CHECKING:
    from . import transforms
    from ._batch.collate import Collate
    from ._batch.decode_step import Decode
    from ._batch.fields import Field
    from ._batch.fitting import Within
    from ._batch.views import Views
    from ._computing.compute import compute
    from ._computing.gathering import gather
    from ._computing.measuring import measure
    from ._dataset.dataset import Dataset
    from ._editing.annotating import annotate
    from ._editing.exporting import export
    from ._editing.packer import merge, pack
    from ._ingest.foreign import index
    from ._loader.loader import Loader
    from ._loader.mix import Mix
    from ._plan.rows import Groups, Packed, Partner, Sequences, Stems

__version__ = "0.3.0"

__all__ = [
    "Collate",
    "DataError",
    "Dataset",
    "Decode",
    "Error",
    "Field",
    "Groups",
    "Loader",
    "ManifestError",
    "Mix",
    "NotFoundError",
    "Packed",
    "Partner",
    "Sequences",
    "SettingsError",
    "StateError",
    "Stems",
    "StorageError",
    "Views",
    "Within",
    "WorkerError",
    "annotate",
    "compute",
    "export",
    "gather",
    "index",
    "measure",
    "merge",
    "pack",
    "transforms",
]

# Names load on first use, so that packing and the commands start without torch.
_HOMES = {
    "Collate": "._batch.collate",
    "Dataset": "._dataset.dataset",
    "Decode": "._batch.decode_step",
    "Field": "._batch.fields",
    "Groups": "._plan.rows",
    "Loader": "._loader.loader",
    "Mix": "._loader.mix",
    "Packed": "._plan.rows",
    "Partner": "._plan.rows",
    "Sequences": "._plan.rows",
    "Stems": "._plan.rows",
    "Views": "._batch.views",
    "Within": "._batch.fitting",
    "annotate": "._editing.annotating",
    "compute": "._computing.compute",
    "export": "._editing.exporting",
    "gather": "._computing.gathering",
    "index": "._ingest.foreign",
    "measure": "._computing.measuring",
    "merge": "._editing.packer",
    "pack": "._editing.packer",
}


def __getattr__(name: str) -> Any:
    if name == "transforms":
        return import_module(".transforms", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
