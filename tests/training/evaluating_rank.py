"""One rank that evaluates with Trainer, and compares with a plain loop: evaluating_rank.py DATASET"""

import sys
from functools import partial
from unittest import mock

import accelerate
import numpy as np
import torch
import torch.distributed as dist
import transformers

import wdsaudio
from wdsaudio.transformers import Trainer

TINY = {"encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 1, "decoder_attention_heads": 1}
TINY |= {
    "d_model": 16,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
    "num_mel_bins": 4,
    "max_source_positions": 10,
}
TINY |= {
    "vocab_size": 30,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "decoder_start_token_id": 1,
}


class Generating(Trainer, transformers.Seq2SeqTrainer):
    pass


class Echo(torch.nn.Module):
    """Its logits are the audio, so they tell the clip."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def forward(self, audio, label, **_):
        return {"loss": audio[:, 0, 0].mean(), "logits": audio[:, 0], "also": audio[:, 0, :1]}


def for_whisper(samples, keys=()):
    labels = [torch.arange(3, 5 + sample["label"]) for sample in samples]
    return {
        "input_features": torch.stack([9 * sample["audio"][0, :80].reshape(4, 20) for sample in samples]),
        "labels": torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100),
    } | {name: [sample[name] for sample in samples] for name in keys}


def check_classifying(dataset):
    waves = [clip["audio"][0] for clip in dataset]
    labels = [clip["label"] for clip in dataset]
    padded = np.stack([wave[:100] for wave in waves])
    arguments = transformers.TrainingArguments(
        "out", use_cpu=True, label_names=["label"], report_to=[], disable_tqdm=True
    )
    trainer = Trainer(Echo(), arguments, compute_metrics=lambda found: {"clips": len(found.label_ids)})
    for options in [
        {"batch_size": 2},
        {"batch_size": 1, "step_multiple": 4},  # With filler.
        {"batch_size": 4, "even": False},
        {"batch_size": 4, "sort": "descending"},
        {"batch_size": 4, "world_size": 1},
        {"batch_size": 4, "rows": wdsaudio.Groups("label", 2)},
        {"batch_seconds": 3},
    ]:
        loader = wdsaudio.Loader(dataset, num_workers=0, **options)
        (logits, also), found_labels, metrics = trainer.predict(loader)
        assert np.array_equal(logits[:, :100], padded) and np.array_equal(also, padded[:, :1]), options
        assert found_labels.tolist() == labels and metrics["test_clips"] == len(dataset), options
        assert "rows" in options or np.isclose(
            trainer.evaluate(loader)["eval_loss"], padded[:, 0].mean(), atol=1e-6
        )


def check_losses_that_are_not_finite(dataset):
    class Overflowing(Echo):
        def forward(self, audio, label, **_):
            return {"loss": 1 / label.sum(), "logits": audio[:, 0]}

    arguments = transformers.TrainingArguments("out", use_cpu=True, label_names=["label"], report_to=[])
    loader = wdsaudio.Loader(dataset, 1, num_workers=0)
    assert Trainer(Overflowing(), arguments).evaluate(loader)["eval_loss"] == (1 + 1 / 2) / 2
    arguments.logging_nan_inf_filter = False
    assert Trainer(Overflowing(), arguments).evaluate(loader)["eval_loss"] == np.inf


def check_exchange_in_pieces(accelerator):
    """Under NCCL each piece lies on the GPU, so their size bounds the memory there."""
    rank, ranks = accelerator.process_index, accelerator.num_processes
    with mock.patch.object(dist, "all_gather_object", wraps=dist.all_gather_object) as exchange:
        found = wdsaudio.gather([{"key": f"rank{rank}", "text": str(rank) * (rank * 40 << 20)}])
    assert found == {f"rank{n}": {"text": str(n) * (n * 40 << 20)} for n in range(ranks)}
    assert all(ranks * len(call.args[1]) <= 32 << 20 for call in exchange.call_args_list)


def check_tensor_parallelism(dataset, accelerator):
    """Accelerate refuses it on CPUs, so the test puts its real configuration in place."""
    accelerator.state.parallelism_config = accelerate.ParallelismConfig(tp_size=accelerator.num_processes)
    keys = [key for batch in wdsaudio.Loader(dataset, 2, num_workers=0) for key in batch["key"]]
    accelerator.state.parallelism_config = None
    assert keys == [key for batch in wdsaudio.Loader(dataset, 2, world_size=1) for key in batch["key"]]


def check_generating(dataset):
    torch.manual_seed(0)
    config = transformers.WhisperConfig(**TINY, init_std=0.7, begin_suppress_tokens=None)
    model = transformers.WhisperForConditionalGeneration(config).eval()
    alone = wdsaudio.Loader(dataset, 1, shuffle=False, world_size=1, collate_fn=for_whisper)
    expected = [model.generate(batch["input_features"], max_length=6)[0].tolist() for batch in alone]
    assert len(set(map(tuple, expected))) > 2, "The clips could be mixed up unnoticed."
    arguments = transformers.Seq2SeqTrainingArguments(
        "out",
        use_cpu=True,
        predict_with_generate=True,
        generation_max_length=6,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Generating(
        model, arguments, compute_metrics=lambda found: {"sum": int(found.predictions.clip(0).sum())}
    )
    for collate, options in [
        (for_whisper, {"batch_size": 1, "step_multiple": 4}),
        (for_whisper, {"batch_size": 3}),
        (partial(for_whisper, keys=("key", "filler")), {"batch_size": 4, "sort": "ascending"}),
    ]:
        loader = wdsaudio.Loader(dataset, collate_fn=collate, num_workers=0, **options)
        found = trainer.predict(loader)
        assert [[t for t in row if t > 2] for row in found.predictions.tolist()] == [
            [t for t in row if t > 2] for row in expected
        ]
        assert (found.label_ids > 0).sum(axis=1).tolist() == [2 + clip["label"] for clip in dataset]
        assert trainer.evaluate(loader)["eval_sum"] == found.metrics["test_sum"]


def main():
    dataset, accelerator = wdsaudio.Dataset(sys.argv[1]), accelerate.Accelerator(cpu=True)
    loader = wdsaudio.Loader(dataset, 4, even=False, device=accelerator.device)
    gathered = wdsaudio.gather({"key": batch["key"], "label": batch["label"]} for batch in loader)
    assert gathered == {clip["key"]: {"label": clip["label"]} for clip in dataset}
    check_classifying(dataset)
    check_losses_that_are_not_finite(dataset)
    check_generating(dataset)
    check_exchange_in_pieces(accelerator)
    if hasattr(accelerate, "ParallelismConfig"):  # The lowest version that we allow has none.
        check_tensor_parallelism(dataset, accelerator)
    print(f"Rank {accelerator.process_index} of {accelerator.num_processes} found what a plain loop does.")
    accelerator.end_training()


if __name__ == "__main__":
    main()
