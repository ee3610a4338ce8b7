"""The examples of docs/mixing.md run as printed, and its annealing recipe survives a crash in each phase."""

from collections import Counter

import pytest

import wdsaudio
from tests.doc_examples import code_blocks, run_examples
from tests.test_docs import clips

PAGE = "docs/mixing.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixing")
    for name, count in {"shards": 60, "english": 40, "hakka": 20}.items():
        wdsaudio.pack(clips(name, count), folder / name)
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "mix.json").unlink(missing_ok=True)


def test_the_examples_run():
    names = run_examples(PAGE)
    assert names["checkpoint"]["step"] == names["STEPS"]
    names.clear()


def test_the_annealing_recipe_repeats_no_clip_and_resumes_exactly(folder):
    def run(crash_at=None):
        def train(step, batch):
            if step == crash_at:
                raise KeyboardInterrupt
            steps[step] = batch["key"]

        exec(
            recipe.replace("...  # Train.", "train(loader.global_step, batch)"),
            {"wdsaudio": wdsaudio, "train": train},
        )

    [recipe], steps = code_blocks(PAGE, "Changing the mix"), {}
    run()
    unbroken, steps = steps, {}
    keys = [key for own in unbroken.values() for key in own]
    assert list(unbroken) == list(range(1, 41)) and len(set(keys)) == len(keys)
    late = Counter(key.rstrip("0123456789") for step in range(31, 41) for key in unbroken[step])
    assert late.keys() == {"english", "hakka"}
    (folder / "mix.json").unlink()
    for step in (13, 31, 37):
        with pytest.raises(KeyboardInterrupt):
            run(crash_at=step)
    run()
    assert steps == unbroken
