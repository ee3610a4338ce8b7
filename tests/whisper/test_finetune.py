import json
import runpy

import pytest
import torch

from tests.doc_examples import REPOSITORY
from tests.training.launching import torchrun

SCRIPT = REPOSITORY / "scripts" / "finetune_whisper.py"


def launch(folder, manifest, model, *options, ranks=2, dies=False):
    """With 7 clips, 2 ranks and batches of one, an epoch has 4 steps and ends with a filler."""
    return torchrun(
        *(ranks, *(["-m", "tests.whisper.dying_script"] if dies else [SCRIPT])),
        *(manifest, "--eval", manifest, "--model", model, "--out=run"),
        *("--epochs=2", "--batch-size=1", "--lr=0.003", "--save-every=3", *options),
        cwd=folder,
        succeeds=not dies,
    )


def weights(model):
    from safetensors.torch import load_file

    return load_file(model / "model.safetensors")


def rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, manifest, tiny_whisper):
    """The folder of a whole run on 2 ranks, and what it printed."""
    folder = tmp_path_factory.mktemp("unbroken")
    return folder / "run", launch(folder, manifest, tiny_whisper)


def test_a_run_killed_while_it_saves_ends_with_the_weights_of_an_unbroken_one(
    unbroken, manifest, tiny_whisper, tmp_path
):
    assert "SIGKILL" in launch(tmp_path, manifest, tiny_whisper, dies=True)
    assert "Resuming from run/checkpoint-3." in launch(tmp_path, manifest, tiny_whisper)
    trained, first = weights(unbroken[0] / "model"), weights(tiny_whisper)
    torch.testing.assert_close(weights(tmp_path / "run" / "model"), trained, rtol=0, atol=0)
    assert not torch.equal(*(each["model.encoder.conv1.weight"] for each in (trained, first)))


def test_the_word_error_rate_on_one_and_two_ranks_is_that_of_a_plain_loop(unbroken, manifest, tmp_path):
    from benchmarks.whisper import heard_in_plain_loop, word_error_rate

    model = unbroken[0] / "model"
    clips = [clip for clip in rows(manifest) if clip["key"] != "clip3"]
    plain = heard_in_plain_loop(clips, model)
    assert len(set(plain.values())) > 2, "The clips could be mixed up unnoticed."
    rate = word_error_rate(list(plain.values()), [clip["text"] for clip in clips])

    alone = tmp_path / "run", launch(tmp_path, manifest, model, "--epochs=0", "--batch-size=3", ranks=1)
    for run, printed in (alone, unbroken):
        assert printed.count(f"word error rate {rate:.2%} on 7 clips") == 1
        assert sorted(tuple(row.values()) for row in rows(run / "transcripts.jsonl")) == [
            (clip["key"], clip["text"], plain[clip["key"]]) for clip in clips
        ]


@pytest.fixture(scope="module")
def script():
    pytest.importorskip("transformers")
    return runpy.run_path(str(SCRIPT))


def test_the_rate_counts_words_of_all_clips_and_no_case_or_punctuation(script):
    heard, texts = [" Don't stop, now!", "a x c d", ""], ["DON'T STOP NOW", "a b c", "e f"]
    assert script["word_error_rate"](heard, texts) == 4 / 8


def test_labels_are_the_next_tokens_and_filler_has_none(script):
    samples = [
        {"tokens": torch.tensor(tokens), "filler": filler, "input_features": torch.zeros(1)}
        for tokens, filler in [([1, 5, 6, 2], False), ([1, 7, 2], False), ([1, 8, 2], True)]
    ]
    batch = script["collate"](samples)
    assert batch["decoder_input_ids"].tolist() == [[1, 5, 6], [1, 7, 0], [1, 8, 0]]
    assert batch["labels"].tolist() == [[5, 6, 2], [7, 2, -100], [-100] * 3]


def test_the_model_is_told_the_language_and_does_not_guess_it(script, tiny_whisper):
    model, processor = script["load_whisper"](tiny_whisper, "en")
    assert (model.generation_config.language, model.generation_config.task) == ("en", "transcribe")
    assert processor.decode(processor.tokenizer("a").input_ids).startswith("<|startoftranscript|><|en|>")
