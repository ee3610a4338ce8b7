"""Fine-tune Whisper on a manifest of audio and text, and report the word error rate.

    python scripts/finetune_whisper.py TRAIN --eval TEST
    torchrun --nproc-per-node 2 scripts/finetune_whisper.py TRAIN --eval TEST

TRAIN and TEST are anything that `wdsaudio pack` reads, with the transcripts in a column "text". After an
interruption, run the same command again, and it goes on from its last checkpoint. All machines must see the
folder --out. It needs `wdsaudio[transformers]`.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

import wdsaudio
from wdsaudio import transforms as T
from wdsaudio.transformers import Trainer

IGNORED = -100  # The label that counts for no loss.


class WhisperTrainer(Trainer, transformers.Seq2SeqTrainer):
    pass


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", help="the manifest to train on")
    parser.add_argument("--eval", help="the manifest to evaluate on; default: a tenth of TRAIN, held out")
    parser.add_argument("--out", type=Path, default="whisper-run", help="default: %(default)s")
    parser.add_argument("--model", default="openai/whisper-tiny", help="name or folder; default: %(default)s")
    parser.add_argument("--language", default="en", help="default: %(default)s")
    parser.add_argument("--epochs", type=int, default=3, help="0 only evaluates; default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=8, help="clips a rank; default: %(default)s")
    parser.add_argument("--lr", type=float, default=1e-5, help="first learning rate; default: %(default)s")
    parser.add_argument("--save-every", type=int, default=100, help="steps; default: %(default)s")
    args = parser.parse_args()
    if args.save_every < 1 or args.epochs < 0:
        parser.error("--save-every must be at least 1, and --epochs at least 0")
    return args


def packed(manifest: str, folder: Path, settings: transformers.TrainingArguments) -> wdsaudio.Dataset:
    with settings.main_process_first(local=False):
        if settings.process_index == 0:
            wdsaudio.pack(manifest, folder)  # A second run finds this done, and refuses another manifest.
    dataset = wdsaudio.Dataset(folder)
    if "text" not in dataset.columns:
        sys.exit(
            f'error: {manifest} has the columns {list(dataset.columns)}, and no "text". Name the column of '
            f"transcripts so, and delete {folder}."
        )
    return dataset


def load_whisper(name: str, language: str) -> tuple[Any, Any]:
    """The model and its processor, both set to transcribe this language."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor = transformers.WhisperProcessor.from_pretrained(name)
    if model.generation_config.is_multilingual:  # The models for English alone take no such prompt.
        processor.tokenizer.set_prefix_tokens(language, "transcribe")
        model.generation_config.language, model.generation_config.task = language, "transcribe"
    return model, processor


def collate(samples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """Exactly what the model takes. It reads each token and must tell the next."""
    tokens = [sample["tokens"] for sample in samples]
    labels = pad_sequence([row[1:] for row in tokens], batch_first=True, padding_value=IGNORED)
    labels[torch.tensor([sample["filler"] for sample in samples])] = IGNORED
    return {
        "input_features": torch.stack([sample["input_features"] for sample in samples]),
        "decoder_input_ids": pad_sequence([row[:-1] for row in tokens], batch_first=True),
        "labels": labels,
    }


def token_loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: Any) -> torch.Tensor:
    """Weighs the tokens of all ranks alike. The model's own mean would be NaN for a batch of filler."""
    total = torch.nn.functional.cross_entropy(outputs.logits.flatten(0, 1), labels.flatten(), reduction="sum")
    return total / num_items_in_batch


def edit_distance(heard: list[str], said: list[str]) -> int:
    """The fewest words to insert, delete or replace."""
    costs = list(range(len(said) + 1))
    for word in heard:
        before, costs = costs, [costs[0] + 1]
        for at, other in enumerate(said):
            costs.append(min(before[at] + (word != other), before[at + 1] + 1, costs[at] + 1))
    return costs[-1]


def word_error_rate(heard: Sequence[str], texts: Sequence[str]) -> float:
    """Letter case and punctuation do not count."""

    def words(text: str) -> list[str]:
        return re.findall(r"[\w']+", text.lower())

    errors = sum(map(edit_distance, map(words, heard), map(words, texts)))
    return errors / max(1, sum(len(words(text)) for text in texts))


def score(results: Any, tokenizer: Any, dataset: wdsaudio.Dataset, file: Path | None) -> dict[str, float]:
    """`results` has a row for each clip of the dataset, in its order, on any number of ranks."""
    heard = [tokenizer.decode(row[row != IGNORED], skip_special_tokens=True) for row in results.predictions]
    texts = list(dataset.column("text"))
    if file:
        rows = zip(dataset.column("key"), texts, heard, strict=True)
        lines = (json.dumps({"key": key, "text": text, "heard": words}) + "\n" for key, text, words in rows)
        file.write_text("".join(lines), encoding="utf-8")
    return {"wer": word_error_rate(heard, texts)}


def last_checkpoint(folder: Path) -> str | None:
    """Trainer writes its state last, so a checkpoint whose state cannot be read was cut off."""
    steps = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        try:
            steps[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
        except ValueError:
            continue
    return steps[max(steps)] if steps else None


def run(args: argparse.Namespace) -> None:
    settings = transformers.Seq2SeqTrainingArguments(
        str(args.out),
        num_train_epochs=args.epochs,
        per_device_train_batch_size=args.batch_size,
        learning_rate=args.lr,
        save_steps=args.save_every,
        save_total_limit=2,
        logging_steps=args.save_every,
        predict_with_generate=True,
        ddp_find_unused_parameters=False,
        use_cpu=not torch.cuda.is_available(),
        report_to=[],
    )
    is_first = settings.process_index == 0
    train = packed(args.train, args.out / "train", settings)
    train, test = (train, packed(args.eval, args.out / "eval", settings)) if args.eval else train.split(0.1)
    if not len(test):
        sys.exit(f"error: {args.train} has too few clips to hold any out. Name some with --eval.")

    model, processor = load_whisper(args.model, args.language)
    load = partial(
        wdsaudio.Loader,
        batch_size=args.batch_size,
        sample_rate=16000,
        max_seconds=30,  # Whisper hears no more, and a crop would not match its text.
        too_long="drop",
        columns=["text"],
        transform=[T.WhisperFeatures(model.config.num_mel_bins), T.Tokenize(processor.tokenizer)],
        collate_fn=collate,
    )
    test_loader = load(test, shuffle=False)
    trainer = WhisperTrainer(
        model,
        settings,
        train_dataset=load(train),
        processing_class=processor,
        compute_loss_func=token_loss,
        compute_metrics=partial(
            score,
            tokenizer=processor.tokenizer,
            dataset=test_loader.dataset,
            file=args.out / "transcripts.jsonl" if is_first else None,
        ),
    )
    if args.epochs:
        checkpoint = last_checkpoint(args.out)
        if checkpoint and is_first:
            print(f"Resuming from {checkpoint}.", flush=True)
        trainer.train(resume_from_checkpoint=checkpoint)
        trainer.save_model(str(args.out / "model"))
    rate = trainer.evaluate(test_loader)["eval_wer"]
    if is_first:
        print(f"word error rate {rate:.2%} on {len(test_loader.dataset)} clips", flush=True)
    trainer.accelerator.end_training()


def main() -> None:
    try:
        run(parse_arguments())
    except wdsaudio.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
