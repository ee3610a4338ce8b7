"""The clips of all tars. They wait on disk until labels, keys and the schema are settled."""

import logging
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ..._base.errors import DataError
from ..._base.escaping import printable
from ..._base.scratch import Spool
from ..._format import Schema, Shard, SidecarWriter, value_hash
from ..._storage import Store
from ..labels import LabelError
from ..manifests import BadRow, RowError
from ..packing.rejections import fault_lines
from .carrying import indexes_beside
from .classes import Classes
from .listing import Listing, listed_sample
from .samples import OWN, Sample, TarSamples, group, make_sample, turns, with_own_fields
from .scan import IndexOptions, Scan, skip_hint
from .sources import Tar

logger = logging.getLogger("wdsaudio")
_MAX_LISTED = 20


class Catalogue:
    """Makes samples of the tars' members. Call `read`, which finds every fault, and then `write_sidecars`."""

    def __init__(self, tars: Sequence[Tar], options: IndexOptions) -> None:
        self._tars, self._options = tars, options
        self._classes = Classes(options)
        self._keys = DistinctKeys([tar.location for tar in tars])
        self._found: Spool[TarSamples] = Spool()
        self._ignored = Counter[str]()  # Members, by extension.
        self._main_audio = "audio"  # What the members call the first of several audio fields.
        self._unlisted, self._has_excerpts = 0, False
        self.rejected: Spool[BadRow] = Spool()

    def close(self) -> None:
        self._found.close()
        self.rejected.close()

    def read(
        self, scans: Iterable[Scan], listing: Listing, storage_options: Mapping[str, Any] | None
    ) -> None:
        members: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
        own: list[str] = []
        self._reject(listing.faults)
        for number, scan in enumerate(scans):
            tar, faults = self._samples(number, scan, listing)
            self._reject(faults)
            self._classes.add(tar)
            self._keys.add(sample.key for sample in tar.samples)
            members.update(sample.members for sample in tar.samples)
            self._has_excerpts |= any(sample.excerpt for sample in tar.samples)
            self._found.append(tar)
            own += [self._tars[number].address] * tar.own
        self._reject(listing.left_over())
        if not members:
            raise self._refusal("No clip is left to index.")
        self._keys.settle()
        self.beside = indexes_beside(own, storage_options)
        self._labels = self._classes.settle(self.beside)
        # A dataset has no audio only if no sample has any.
        audio, arrays = max(members, key=lambda kind: (bool(kind[0]), members[kind]))
        main = self._main_audio if len(audio) > 1 else "audio"
        main = next((index.schema.main_audio for index in self.beside if main == "audio"), main)
        self.schema = Schema(audio, arrays, self._labels.kind, self._labels.names, main)
        earlier = len(self.rejected)
        self._reject(self._misfits())
        if len(self.rejected) - earlier == members.total():
            raise self._refusal("No clip is left to index.")
        if self._ignored:
            counts = (f"{count:,} .{ending}" for ending, count in self._ignored.most_common(_MAX_LISTED))
            logger.warning(f"Ignored members that are not audio, JSON, text or .npy: {', '.join(counts)}.")
        if self._unlisted:
            logger.warning(f"Left out the samples that the manifest does not name: {self._unlisted:,}.")

    def write_sidecars(
        self, store: Store, name_of: Callable[[Tar], str], taken: Collection[str] = ()
    ) -> list[Shard]:
        """No file in `taken` is written over."""
        shards: list[Shard] = []
        for found in self._found:
            tar, sidecar = self._tars[found.number], SidecarWriter(self.schema.members)
            samples = [sample for sample in found.samples if not self._misfit(sample)]
            keys = self._keys.distinct(found.number, (sample.key for sample in samples))
            for key, sample in zip(keys, samples, strict=True):
                if self._labels.type:
                    sample.fields["label"] = self._labels.stored(sample.fields["label"])
                if self._has_excerpts:  # Then every clip is one, if only of its whole recording.
                    sample = sample.as_excerpt()
                sidecar.add(key, sample.fields, sample.audio | sample.arrays, sample.excerpt)
            if samples:
                stem = f"tar-{found.number:06d}"
                name = f"{stem}.new.clips" if f"{stem}.clips" in taken else f"{stem}.clips"
                shards.append(
                    sidecar.write(store, name, name=name_of(tar), size=tar.size, checksum=found.checksum)
                )
        return shards

    def _samples(self, number: int, scan: Scan, listing: Listing) -> tuple[TarSamples, list[BadRow]]:
        location, members, options = self._tars[number].location, scan.members, self._options
        tar = TarSamples(number, scan.checksum, bool(members) and members[0].owner == OWN, [])
        if scan.fault:
            return tar, [BadRow(location, "", f"the whole tar is left out: {scan.fault}")]
        faults: list[BadRow] = []
        is_covered, unlisted = listing.covers(number), self._unlisted
        stems = [member.stem for member in members if member.kind == "audio"]
        dotted = (stem for stem in stems if "." in stem.rpartition("/")[2])
        keep_dots = True if is_covered and any(map(listing.names, dotted)) else None
        groups = group(members, keep_dots=False if options.dialogues else keep_dots)
        keys = {key for key, _ in groups}
        self._ignored.update(member.extension for member in members if member.ignored)
        for key, family in groups:
            if len(family) == 1 and family[0].kind == "other":  # Such as a README.
                continue
            rows = listing.take(number, key, keys) if is_covered else []
            if is_covered and not rows:
                self._unlisted += 1
                continue
            try:
                if options.dialogues:
                    tar.samples.extend(turns(key, family, options.label_column))
                    continue
                sample = make_sample(key, family, options.audio_column, needs_audio=bool(stems))
                self._main_audio = sample.main_audio or self._main_audio
                if not (rows and listing.describes_recordings):
                    # The label's column may be the manifest's.
                    column = None if rows and "label" in rows[0].row.fields else options.label_column
                    sample = with_own_fields(sample, family, column)
            except (DataError, RowError) as error:
                faults.append(BadRow(f"{location}, clip {key!r}", key, str(error)))
                continue
            for row in rows:
                try:
                    tar.samples.append(listed_sample(sample, row))
                except DataError as error:
                    faults.append(BadRow(f"{location}, clip {row.name!r}", row.name, str(error)))
            tar.samples.extend([] if rows else [sample])
        if not tar.samples and not faults and unlisted == self._unlisted:
            names = ", ".join(member.name for member in members[:5]) or "nothing"
            faults.append(BadRow(location, "", f"it holds no audio, only {names}. Leave it out."))
        return tar, faults

    def _misfits(self) -> Iterator[BadRow]:
        for found in self._found:
            for sample in found.samples:
                if cause := self._misfit(sample):
                    yield BadRow(
                        f"{self._tars[found.number].location}, clip {sample.key!r}", sample.key, cause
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

    def _reject(self, faults: Iterable[BadRow]) -> None:
        for fault in faults:
            self.rejected.append(fault)
        if len(self.rejected) and not self._options.skip:
            raise self._refusal(skip_hint())

    def _refusal(self, verdict: str) -> DataError:
        lines = fault_lines(self.rejected, lambda fault: f"{fault.place}: {fault.cause}")
        return DataError("\n".join([*map(printable, lines), verdict]))


class DistinctKeys:
    """Makes keys distinct: one that comes more than once becomes "NAME.tar/KEY". Add all, then `settle`."""

    def __init__(self, locations: Sequence[str]) -> None:
        # Less the folders that all share, so that keys are the same wherever the tars are mounted.
        # `os.path.commonpath` would fold the two slashes of a URL into one.
        levels = zip(*(location.split("/")[:-1] for location in locations), strict=False)
        shared = sum(len(names[0]) + 1 for names in takewhile(lambda names: len(set(names)) == 1, levels))
        self._prefixes = [location[shared:] for location in locations]
        self._hashes = array("Q")

    def add(self, keys: Iterable[str]) -> None:
        self._hashes.extend(map(value_hash, keys))

    def settle(self) -> None:
        self._sorted = np.frombuffer(self._hashes, np.uint64)
        self._sorted.sort()

    def distinct(self, tar: int, keys: Iterable[str]) -> list[str]:
        """The final keys of one tar's clips."""
        final: list[str] = []
        copies: dict[str, int] = {}
        for key in keys:
            if self._count(key) > 1:
                base = key = f"{self._prefixes[tar]}/{key}"
                while key in copies or self._count(key):
                    copies[base] = copies.get(base, 1) + 1
                    key = f"{base}~{copies[base]}"
                copies[key] = 1
            final.append(key)
        return final

    def _count(self, key: str) -> int:
        wanted = np.uint64(value_hash(key))
        return int(self._sorted.searchsorted(wanted, "right") - self._sorted.searchsorted(wanted))
