"""Annotating, copying and exporting on a real S3 server."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import wdsaudio
from tests.editing.data import assert_same_clips, key, make
from wdsaudio._format import annotations, values


def test_a_writer_that_is_overtaken_keeps_both_updates(bucket, monkeypatch):
    make(bucket.url, 3, storage_options=bucket.options)
    write = values.write_annotation

    def overtaken(*arguments):
        monkeypatch.setattr(values, "write_annotation", write)
        wdsaudio.annotate(bucket.url, {key(1): {"take": 11}}, storage_options=bucket.options)
        return write(*arguments)

    monkeypatch.setattr(values, "write_annotation", overtaken)
    wdsaudio.annotate(bucket.url, {key(0): {"take": 10}}, storage_options=bucket.options)
    assert wdsaudio.Dataset(bucket.url, bucket.options).column("take").tolist() == [10, 11, 2]


def test_writers_at_once_lose_nothing(bucket):
    make(bucket.url, 20, storage_options=bucket.options)
    with ThreadPoolExecutor(3) as pool:
        tables = [{key(n): {"take": 100 + n}} for n in range(3)]
        list(
            pool.map(lambda rows: wdsaudio.annotate(bucket.url, rows, storage_options=bucket.options), tables)
        )
    dataset = wdsaudio.Dataset(bucket.url, bucket.options)
    assert dataset.column("take")[:4].tolist() == [100, 101, 102, 3]
    wdsaudio.pack(dataset[:5], f"{bucket.url}/copy", storage_options=bucket.options)
    assert_same_clips(wdsaudio.Dataset(f"{bucket.url}/copy", bucket.options), dataset[:5])
    wdsaudio.export(dataset[:5], f"{bucket.url}/files", storage_options=bucket.options)
    assert bytes(bucket.open().read("files/manifest.jsonl")).count(b"\n") == 5


def test_a_loader_reads_only_the_row_groups_that_it_needs(bucket, monkeypatch):
    monkeypatch.setattr(annotations, "_GROUP_ROWS", 11)
    make(bucket.url, 44, storage_options=bucket.options)
    texts = [np.random.default_rng(n).bytes(1000).hex() for n in range(44)]
    wdsaudio.annotate(
        bucket.url, {"key": list(map(key, range(44))), "text": texts}, storage_options=bucket.options
    )
    dataset = wdsaudio.Dataset(bucket.url, bucket.options)
    bucket.proxy.traffic(clear=True)
    with wdsaudio.Loader(dataset[11:22], 11, shuffle=False, num_workers=1) as loader:
        assert [batch["text"] for batch in loader] == [texts[11:22]]
    read = sum(request.bytes for request in bucket.proxy.traffic() if request.name.endswith(".parquet"))
    assert 11_000 < read < 15_000


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("audio", [{}, {"audio": np.ones(16000, np.int16), "sample_rate": 16000}], ids=len)
def test_tokens_cost_little_more_than_their_bytes(bucket, tmp_path, audio, cached):
    codes = [np.full((75 * seconds, 8), seconds, np.uint16) for seconds in range(2, 17)] * 2
    rows = [
        {"id": key(n), "codes": array, "text": "some words " * 9, **audio} for n, array in enumerate(codes)
    ]
    wdsaudio.pack(rows, bucket.url, storage_options=bucket.options)
    dataset = wdsaudio.Dataset(bucket.url, bucket.options)
    bucket.proxy.traffic(clear=True)
    cache = {"cache_dir": tmp_path, "cache_size": "100MB"} if cached else {}
    with wdsaudio.Loader(dataset, 10, audio=False, num_workers=0, **cache) as loader:
        assert sum(int(batch["codes_lengths"].sum()) for batch in loader) == sum(map(len, codes))
    assert sum(request.bytes for request in bucket.proxy.traffic()) <= 1.2 * sum(
        array.nbytes for array in codes
    )
