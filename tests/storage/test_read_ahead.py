"""What the read-ahead asks of a server: how much, how early, and in how many requests."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import wdsaudio
from tests.loading.data import assert_same, keys_of, loaders, make, number_of
from tests.storage.proxy import Proxy
from tests.storage.support import wait_until

CLIPS, SHARDS = 600, 4


@pytest.fixture(scope="module")
def folder(web):
    """Clips so small that many lie within a gap that a read could go past."""
    yield make(web.folder / "tiny", CLIPS, shard_clips=CLIPS // SHARDS, num_workers=1)
    shutil.rmtree(web.folder / "tiny")


@pytest.fixture
def proxy(web):
    with Proxy(web.endpoint) as proxy:
        yield proxy


@pytest.fixture
def url(folder, proxy):
    return f"{proxy.endpoint}/{folder.name}"


def ranges(proxy):
    """(shard, first byte, last byte) of each request for audio, sorted."""
    return sorted(
        (request.name, *map(int, re.findall(r"\d+", request.headers["range"])))
        for request in proxy.traffic()
        if request.name.endswith(".tar")
    )


@pytest.mark.parametrize("shuffle_buffer", [30, None])
def test_no_byte_goes_to_two_ranks(url, proxy, monkeypatch, shuffle_buffer):
    monkeypatch.setattr("wdsaudio._runtime.fetch._NEXT_EPOCH_SHARE", 0)
    ranks = loaders(url, 4, batch_size=10, shuffle_buffer=shuffle_buffer)
    assert sorted(number_of(key) for loader in ranks for key in keys_of(loader)) == list(range(CLIPS))
    found = ranges(proxy)
    assert all(one[0] != next_[0] or one[2] < next_[1] for one, next_ in pairwise(found))


def test_a_read_goes_past_small_clips_that_a_filter_left_out(url, proxy, folder, monkeypatch):
    monkeypatch.setattr("wdsaudio._runtime.fetch._NEXT_EPOCH_SHARE", 0)
    remote, local = (wdsaudio.Dataset(source).filter(max_seconds=0.08) for source in (url, folder))
    assert 0.6 * CLIPS < len(remote) < 0.9 * CLIPS
    assert_same(wdsaudio.Loader(remote, 10), wdsaudio.Loader(local, 10))
    assert len(ranges(proxy)) == SHARDS


def test_the_reads_of_a_batch_are_in_flight_together(url, proxy):
    proxy.set(match=".tar", failure_rate=1, faults=["silence"])
    loader = wdsaudio.Loader(url, 50, storage_options={"stall_timeout": 2, "retry_deadline": 0.01})
    with ThreadPoolExecutor(1) as pool:
        epoch = pool.submit(list, loader)
        wait_until(lambda: len(set(ranges(proxy))) == SHARDS or epoch.done())
        assert (len(ranges(proxy)), loader.stats.retries) == (SHARDS, 0)
        proxy.set()
        assert len(keys_of(epoch.result())) == CLIPS


def test_reading_goes_on_across_the_end_of_an_epoch(url, proxy, folder):
    def reads_of_the_first_clip():
        found = [read[:2] for read in ranges(proxy)]
        return found.count(found[0])

    loader = wdsaudio.Loader(url, 2, shuffle=False)
    for _ in loader:
        if not loader.steps_left:
            wait_until(lambda: reads_of_the_first_clip() == 2)
    assert loader.stats.bytes_read < 1.1 * sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize("budget", [100_000, 600_000])
def test_the_budget_bounds_what_is_read_ahead(url, folder, budget):
    each = sum(file.stat().st_size for file in folder.glob("*.tar")) / CLIPS
    index = sum(file.stat().st_size for file in folder.glob("*.clips"))
    loader = wdsaudio.Loader(url, 5, num_workers=0, memory_budget=budget)
    for _ in loader:
        assert loader.stats.bytes_read - index - each * (loader.stats.clips + 5) < budget
