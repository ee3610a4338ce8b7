"""The examples of the README and the loading pages run as printed, and links lead somewhere."""

import io
import re

import numpy as np
import pytest
import soundfile
import webdataset

import wdsaudio
from tests.doc_examples import REPOSITORY, code_blocks, run_examples

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def clips(name, count):
    rng = np.random.default_rng(count)
    for number in range(count):
        hops = int(rng.integers(40, 400))
        yield {
            "id": f"{name}{number}",
            "audio": rng.integers(-9000, 9000, 160 * hops, np.int16),
            "sample_rate": 16000,
            "label": ("cat", "dog", "owl")[number % 3],
            "speaker": f"speaker{number % 10}",
            "tokens": list(range(1 + number % 7)),
            "pitch": rng.random(hops, np.float32),
        }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    for name, count in {"shards": 60, "english": 20, "hakka": 9}.items():
        wdsaudio.pack(clips(name, count), folder / name)
    return folder


@pytest.mark.parametrize("page", ["README.md", "docs/loading.md", "docs/distributed.md"])
def test_the_examples_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = run_examples(page)
    assert names["batch"]["audio"].ndim == 3
    names.clear()


def test_the_readmes_loop_goes_on_after_a_resume(folder, monkeypatch):
    monkeypatch.chdir(folder)
    [code] = (block for block in code_blocks("README.md") if "for epoch in" in block)
    making, loop = code[: code.index("for epoch in")], code[code.index("for epoch in") :]
    exec(making, stopped := {})
    stopped["loader"].seek(7, 1)
    exec(making, resumed := {})
    resumed["loader"].load_state_dict(stopped["loader"].state_dict())
    exec(loop, resumed)
    assert (resumed["loader"].epoch, resumed["loader"].stats.clips) == (10, 3 * 60 - 32)


def test_the_example_of_an_iterable_packs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples("docs/manifests.md")
    assert wdsaudio.Dataset("shards").labels == ["220 Hz", "440 Hz"]


def test_the_example_of_existing_shards_loads_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    audio = io.BytesIO()
    soundfile.write(audio, np.zeros(800), 8000, format="WAV")
    for number in range(100):
        with webdataset.TarWriter(f"data/shard-{number:03}.tar") as tar:
            fields = {"language": ("en", "hak")[number % 2]}
            tar.write({"__key__": f"clip{number}", "wav": audio.getvalue(), "json": fields})
    with run_examples("docs/existing-shards.md")["loader"] as loader:
        assert loader.dataset.labels == ["en", "hak"]
        assert sum(len(batch["key"]) for batch in loader) == 100


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []
