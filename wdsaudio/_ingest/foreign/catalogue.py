"""All that the pass over the tars found. It waits on disk until labels, keys and the schema are settled."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from ..._base.errors import DataError
from ..._base.escaping import printable
from ..._base.progress import Show
from ..._base.scratch import Spool
from ..._format import Schema, Shard, SidecarWriter
from ..._storage import Store
from ..labels import LabelError
from ..manifests import BadRow
from .carrying import indexes_beside
from .classes import Classes
from .keys import Keys
from .listing import Listing
from .samples import Sample
from .scan import Options, Scanned, scan, skip_hint
from .sources import Tar

logger = logging.getLogger("wdsaudio")
_MAX_LISTED = 20


class Catalogue:
    """Call `read`, then `write_sidecars`. Every fault of the input is found by the first."""

    def __init__(self, tars: Sequence[Tar], options: Options) -> None:
        self._tars, self._options = tars, options
        self._classes = Classes(options)
        self._keys = Keys([tar.location for tar in tars])
        self._scanned: Spool[Scanned] = Spool()
        self.rejected: Spool[BadRow] = Spool()

    def close(self) -> None:
        self._scanned.close()
        self.rejected.close()

    def read(
        self,
        store: Store,
        manifests: Sequence[str] | None,
        storage_options: Mapping[str, Any] | None,
        show: Show,
    ) -> None:
        members: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        ignored: Counter[str] = Counter()
        own: list[str] = []
        with (
            closing(Listing(store, self._tars, manifests, storage_options)) as listing,
            closing(scan(store, self._tars, listing, self._options, show)) as scanned,
        ):
            for tar in scanned:
                self._reject(iter(tar.faults))
                self._classes.add(tar)
                self._keys.add(sample.key for sample in tar.samples)
                members.update(sample.members for sample in tar.samples)
                ignored.update(tar.ignored)
                self._scanned.append(tar)
                own += [self._tars[tar.number].address] * tar.own
            self._reject(listing.left_over())
        if not members:
            raise self._refusal("No clip is left to index.")
        self._keys.settle()
        self.beside = indexes_beside(own, storage_options)
        self._labels = self._classes.settle(self.beside)
        audio, arrays = members.most_common(1)[0][0]
        self.schema = Schema(audio, arrays, self._labels.kind, self._labels.names)
        earlier = len(self.rejected)
        self._reject(self._misfits())
        if len(self.rejected) - earlier == members.total():
            raise self._refusal("No clip is left to index.")
        if ignored:
            counts = (f"{count:,} .{ending}" for ending, count in ignored.most_common(_MAX_LISTED))
            logger.warning(f"Ignored members that are not audio, JSON, text or .npy: {', '.join(counts)}.")

    def write_sidecars(
        self, store: Store, name_of: Callable[[Tar], str], taken: Collection[str] = ()
    ) -> list[Shard]:
        """No file in `taken` is written over."""
        shards: list[Shard] = []
        for scanned in self._scanned:
            tar, sidecar = self._tars[scanned.number], SidecarWriter(self.schema.members)
            samples = [sample for sample in scanned.samples if not self._misfit(sample)]
            keys = self._keys.distinct(scanned.number, (sample.key for sample in samples))
            for key, sample in zip(keys, samples, strict=True):
                if self._labels.type:
                    sample.fields["label"] = self._labels.stored(sample.fields["label"])
                sidecar.add(key, sample.fields, sample.audio | sample.arrays)
            if samples:
                stem = f"tar-{scanned.number:06d}"
                name = f"{stem}.new.clips" if f"{stem}.clips" in taken else f"{stem}.clips"
                shards.append(
                    sidecar.write(store, name, name=name_of(tar), size=tar.size, checksum=scanned.checksum)
                )
        return shards

    def _misfits(self) -> Iterator[BadRow]:
        for scanned in self._scanned:
            for sample in scanned.samples:
                if cause := self._misfit(sample):
                    yield BadRow(
                        f"{self._tars[scanned.number].location}, clip {sample.key!r}", sample.key, cause
                    )

    def _misfit(self, sample: Sample) -> str | None:
        audio, arrays = sample.members
        if (audio, arrays) != (self.schema.audio, self.schema.arrays):
            return (
                f"it has the audio {list(audio)} and the arrays {list(arrays)}, where most clips have "
                f"{list(self.schema.audio)} and {list(self.schema.arrays)}. Give every sample the same."
            )
        try:
            self._labels.stored(sample.fields.get("label"))
        except LabelError as error:
            return str(error)
        return None

    def _reject(self, faults: Iterator[BadRow]) -> None:
        for fault in faults:
            self.rejected.append(fault)
        if len(self.rejected) and not self._options.skip:
            raise self._refusal(skip_hint())

    def _refusal(self, verdict: str) -> DataError:
        lines = [f"{fault.place}: {fault.cause}" for fault in islice(self.rejected, _MAX_LISTED)]
        if len(self.rejected) > _MAX_LISTED:
            lines.append(f"... and {len(self.rejected) - _MAX_LISTED:,} more.")
        return DataError("\n".join([*map(printable, lines), verdict]))
