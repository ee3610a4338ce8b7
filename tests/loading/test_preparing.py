"""Batches that are resolved together keep their pages in memory, so their number must follow the pages."""

import numpy as np

import wdsaudio
from wdsaudio._batch.resolve import Resolver
from wdsaudio._runtime import preparing


def test_few_pages_are_held_when_clips_stop_sharing_them(tmp_path, monkeypatch):
    rows = [{"codes": np.full(2, number, np.int16)} for number in range(1600)]
    wdsaudio.pack(rows, tmp_path / "set", shard_clips=16, shuffle=False)
    chosen = [*range(160), *range(160, 1600, 16)]  # All clips of ten pages, and then one of each.
    page_size = max(file.stat().st_size for file in (tmp_path / "set").glob("*.clips"))
    monkeypatch.setattr(preparing, "_MOST_PAGE_BYTES", 4 * page_size)
    resolve, held = Resolver.resolve, []

    def counted(self, batches, addresses, *rest):
        held.append(len(set(zip(addresses.shards, addresses.pages, strict=True))))
        return resolve(self, batches, addresses, *rest)

    monkeypatch.setattr(Resolver, "resolve", counted)
    loader = wdsaudio.Loader(wdsaudio.Dataset(tmp_path / "set").select(chosen), 2, shuffle=False)
    assert [number for batch in loader for number in batch["codes"][:, 0].tolist()] == chosen
    assert max(held) <= 4 * 4
