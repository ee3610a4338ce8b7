"""docs/webdataset.md, on shards that WebDataset wrote."""

import shlex
import subprocess
import sys

import pytest
import torch
import webdataset

from tests.doc_examples import REPOSITORY, code_blocks, run_examples
from tests.loading.data import encoded, pcm

PAGE = "docs/webdataset.md"


def by_key(batches, key):
    return {
        name: (audio, int(label))
        for batch in batches
        for name, audio, label in zip(batch[key], batch["audio"], batch["label"], strict=True)
    }


# webdataset leaves the tar that it was reading open.
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_the_loader_gives_the_clips_of_the_pipeline_that_it_replaces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    (tmp_path / "shards").mkdir()
    with webdataset.ShardWriter("shards/train-%03d.tar", maxcount=10, verbose=0) as writer:
        for number in range(30):
            samples = pcm(number, 9000 + 500 * number) // (1 if number % 6 else 1000)
            writer.write(
                {"__key__": f"n{number}", "flac": encoded(samples, 16000, "FLAC"), "cls": number % 4}
            )
    (command,) = code_blocks(PAGE, "After", "sh")
    subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)

    names = run_examples(PAGE, "From a pipeline to a Loader")
    theirs, ours = by_key(names["pipeline"], "__key__"), by_key(names["loader"], "key")
    assert ours.keys() == {f"n{number}" for number in range(30) if number % 6}
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    names = run_examples(PAGE)
    assert names["audio"].shape[1:] == (16000,) and names["state"]
    names.clear()
