"""Every kind of row is the same however it is read and built."""

import pytest

from tests.rows.data import KINDS, load, plain, source_for
from wdsaudio._kernel import binding

EACH_KIND = pytest.mark.parametrize("kind", KINDS)


@EACH_KIND
@pytest.mark.parametrize(
    "way",
    [
        {"num_workers": 2},
        {"fetch": "blocks"},
        {"fetch": "blocks", "memory_budget": 3000, "num_workers": 2},
    ],
)
def test_threads_and_ways_to_fetch(clips, recordings, kind, way):
    source = source_for(kind, clips, recordings)
    loader, expected = load(source, **KINDS[kind], **way), load(source, **KINDS[kind])
    assert [plain(loader), plain(loader)] == [plain(expected), plain(expected)]


@EACH_KIND
def test_the_python_fill(clips, recordings, kind, monkeypatch):
    options = KINDS[kind]
    expected = plain(load(source_for(kind, clips, recordings), **options))
    monkeypatch.setenv(binding.VARIABLE, "python")
    binding._chosen.cache_clear()
    try:
        assert not binding.available()
        assert plain(load(source_for(kind, clips, recordings), **options)) == expected
    finally:
        binding._chosen.cache_clear()


@pytest.mark.parametrize(("kind", "fetch"), [("packed", "blocks"), ("tokens", "auto"), ("windows", "blocks")])
def test_worker_processes(clips, recordings, kind, fetch):
    source, options = source_for(kind, clips, recordings), KINDS[kind]
    if kind == "windows":  # A process takes seconds to start, so this one has the other kinds too.
        rows = [KINDS["views"]["rows"], KINDS["groups"]["rows"], options["rows"]]
        options = options | {"rows": rows, "seconds": None}
    expected = load(source, **options)
    with load(source, **options, fetch=fetch, num_workers=1, worker_type="process") as loader:
        assert [plain(loader), plain(loader)] == [plain(expected), plain(expected)]
        assert loader.stats.clips == expected.stats.clips and loader.stats.bytes_read
