"""`Loader.show`, as a page in a real browser and in a real Jupyter kernel."""

import base64
import re
import shutil
import sys

import numpy as np
import pytest
import soundfile

import wdsaudio
from tests.doc_examples import code_blocks
from wdsaudio import transforms as T
from wdsaudio._audio import decode_bytes

SCRIPT = "<script>document.title='ran'</script>"
BREAKOUT = '"><img src=x onerror="document.title=`ran`">{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    tone = 0.5 * np.sin(np.arange(16000) / 4)
    rows = [
        {"id": BREAKOUT + str(n), "audio": (tone[: 8000 + 1000 * n], 16000), "label": SCRIPT, BREAKOUT: "$x$"}
        for n in range(5)
    ]
    wdsaudio.pack(rows, folder := tmp_path_factory.mktemp("show") / "shards")
    return folder


def sounds(page):
    return [
        base64.b64decode(data) for data in re.findall(r"data:audio/mpeg;base64,([^\"]+)", page.read_text())
    ]


def test_the_page_plays_and_keeps_text_as_text(shards, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    wdsaudio.Loader(shards, 3, seconds=0.4, batch_transform=T.LogMel(40)).show(tmp_path / "page.html")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.goto((tmp_path / "page.html").as_uri())
        assert (page.title(), page.locator("script").count()) == ("A batch of audio", 0)
        assert (
            page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth > 0)") == [True] * 6
        )
        assert page.get_by_text(SCRIPT).count() == page.get_by_text("$x$").count() == 3
        page.locator("body").click()  # A browser plays only after the user has done something.
        played = "audio => new Promise(end => { audio.onended = () => end(audio.duration); audio.play() })"
        assert 0.4 <= page.locator("audio").first.evaluate(played) < 0.5


def test_it_shows_the_next_batch_after_augmentation_and_moves_nothing(shards, tmp_path):
    loader = wdsaudio.Loader(shards, 2, transform=[T.Keep("clean"), T.Gain((-20, -20))], shuffle=False)
    batches = iter(loader)
    next(batches)
    loader.show(tmp_path / "page.html")
    batch = next(batches)
    assert all(key[-1] + "</p>" in (tmp_path / "page.html").read_text() for key in batch["key"])
    peaks = [np.abs(decode_bytes(sound)[0]).max() for sound in sounds(tmp_path / "page.html")]
    assert peaks == pytest.approx([0.05, 0.5] * 2, rel=0.15)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"batch_size": 2, "rows": wdsaudio.Views(0.2, 0.1)}, 4),
        ({"batch_size": 2, "seconds": 0.2, "rows": wdsaudio.Partner(None)}, 4),
        ({"batch_seconds": 10, "rows": wdsaudio.Packed()}, 5),
        ({"batch_size": 2, "batch_transform": T.WhisperFeatures()}, 2),
        ({"batch_size": 2, "audio": False}, 0),
    ],
)
def test_every_sound_of_a_row_gets_a_player(shards, tmp_path, options, count):
    wdsaudio.Loader(shards, **options).show(tmp_path / "page.html")
    assert len(sounds(tmp_path / "page.html")) == count


def test_a_script_is_told_where_the_page_is(shards, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    wdsaudio.Loader(shards, 2).show()
    (page,) = tmp_path.glob("*/batch.html")
    assert page.as_uri() in capsys.readouterr().out and len(sounds(page)) == 2


def test_what_cannot_be_shown_is_explained(shards, tmp_path):
    with pytest.raises(wdsaudio.SettingsError, match="gives a list"):
        wdsaudio.Loader(shards, 2, collate_fn=list).show(tmp_path / "page.html")
    with pytest.raises(wdsaudio.SettingsError, match="cannot write"):
        wdsaudio.Loader(shards, 2).show(tmp_path / "absent" / "page.html")


def test_the_tutorials_notebook_runs_twice_in_a_kernel(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    (tmp_path / "sounds").mkdir()
    for n in range(40):
        soundfile.write(tmp_path / "sounds" / f"{n}.wav", 0.1 * np.sin(np.arange(9000) / (n + 1)), 8000)
    cells = [*code_blocks("docs/tutorial.md", "In a notebook") * 2, "import sys; print(sys.executable)"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}, timeout=300)
    client.km = client.create_kernel_manager()
    client.km.transport, client.km.ip = "ipc", str(tmp_path / "k")
    updates, update = [], client._update_display_id
    client._update_display_id = lambda name, message: updates.append(str(message)) or update(name, message)
    client.execute(cleanup_kc=True)
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert sys.executable in outputs[-1].text
    pages = [output.data["text/html"] for output in outputs if "text/html" in output.get("data", ())]
    assert [page.count("<audio") for page in pages] == [16, 16]
    assert any("/40" in message for message in updates), "No progress was shown."
    assert any("40 clips" in output.get("data", {}).get("text/plain", "") for output in outputs)
