"""One rank that plays all stories of a recipe in docs/frameworks.md: framework_stories.py HEADING

A story is a chain of runs of the recipe in one folder. Importing a framework takes longer than all of
them, so a run is interrupted by an exception and not by a signal.
"""

import json
import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as dist

import wdsaudio
from tests.doc_examples import code_blocks, run_examples
from tests.training.ledger import Ledger

PAGE = "docs/frameworks.md"
LIGHTNING, ACCELERATE, TRAINER = "Lightning", "Accelerate", "Hugging Face Trainer"


class Run(NamedTuple):
    batches: int | None = None  # It is interrupted after so many.
    accumulate: int = 1
    batch_size: int = 4  # On 2 ranks, 5 batches an epoch.
    edits: tuple[tuple[str, str], ...] = ()
    evaluates: bool = False  # Goes on with the recipe's further blocks.
    alone: bool = False  # On one rank, after the others have left.


def chain(*stops, **settings):
    return [Run(batches, **settings) for batches in (*stops, None)]


SAVE_AT_EPOCH_END = {
    LIGHTNING: ("every_n_train_steps=SAVE_EVERY, ", ""),
    ACCELERATE: ("        if accelerator.sync_gradients and updates % SAVE_EVERY == 0:", "    if True:"),
    TRAINER: ("save_steps=SAVE_EVERY", 'save_strategy="epoch"'),
}
BY_STEPS = {
    LIGHTNING: ("max_epochs=EPOCHS", "max_steps=15"),
    TRAINER: ("num_train_epochs=EPOCHS", "max_steps=15"),
}
NO_VALIDATION = "loader, valid, ckpt", "loader, ckpt"
VALIDATE_OFTEN = "    max_epochs", "    val_check_interval=2, max_epochs"
NO_SANITY_CHECK = "    max_epochs", "    num_sanity_val_steps=0, max_epochs"
GATHERS = (
    (
        "        self.log(",
        '        found.append({"key": batch["key"], "correct": correct})\n        self.log(',
    ),
    (
        "    def configure_",
        "    def on_validation_epoch_end(self):\n"
        "        metrics.append(list(wdsaudio.gather(found)))\n"
        "        found.clear()\n\n    def configure_",
    ),
    ("class Task", "found, metrics = [], []\nclass Task"),
)
# A schedule by epochs shows in the weights whether an epoch's end was lost or taken twice.
DECAY = (
    "return torch.optim.AdamW(self.parameters())",
    "return [adam := torch.optim.AdamW(self.parameters())], [torch.optim.lr_scheduler.StepLR(adam, 1, 0.5)]",
)
# This makes Lightning set up its data before it has read the checkpoint.
ESTIMATES_STEPS = (
    "def configure_optimizers(self):\n",
    "def configure_optimizers(self):\n        assert self.trainer.estimated_stepping_batches == 15\n",
)
NAMES_THE_CALLBACK = (
    ("import lightning as L\n", "import lightning as L\nfrom wdsaudio.lightning import ExactResume\n"),
    ("callbacks=[", "callbacks=[ExactResume(), "),
)
OLD_PACKAGE = (
    ("import lightning as L", "import pytorch_lightning as L"),
    ("from lightning.pytorch.", "from pytorch_lightning."),
)
PEEKS = "model = Task(", "next(iter(loader))\nmodel = Task("
LIMITS_BATCHES = "    max_epochs", "    limit_train_batches=3, max_epochs"
TWO_LOADERS = (
    ("model, loader, valid", 'model, [loader, wdsaudio.Loader("train/", BATCH_SIZE, **CLIPS)], valid'),
    ('return self.model(**batch)["loss"]', 'return self.model(**batch[0])["loss"]'),
)
LIGHTNING_TENSOR_PARALLEL = (
    ("    max_epochs", "    strategy=L.pytorch.strategies.ModelParallelStrategy(1, 2), max_epochs"),
    ("    def configure_", "    def configure_model(self): ...\n\n    def configure_"),
    ("callbacks=[Model", "enable_checkpointing=False, callbacks=0 * [Model"),
    (', ckpt_path="last"', ""),
)
SEQ2SEQ = (
    ("import TrainingArguments", "import Seq2SeqTrainer, Seq2SeqTrainingArguments as TrainingArguments"),
    ("trainer = Trainer(", "class Mine(Trainer, Seq2SeqTrainer): ...\ntrainer = Mine("),
    ("    use_cpu", "    restore_callback_states_from_checkpoint=True, use_cpu"),
)
MIX = (
    'loader = wdsaudio.Loader("train/"',
    'loader = wdsaudio.Loader(wdsaudio.Mix.by("train/", "label", weights={"a": 4, "b": 1, "c": 1})',
)
VIRTUAL_RANKS = "BATCH_SIZE, **CLIPS", "BATCH_SIZE, virtual_ranks=2, **CLIPS"
TRAINER_EVALUATES = (
    ("    use_cpu", '    eval_strategy="epoch", remove_unused_columns=False, label_names=["label"], use_cpu'),
    (
        "train_dataset=loader",
        'train_dataset=loader, eval_dataset=wdsaudio.Dataset("valid/"), '
        'data_collator=lambda clips: wdsaudio.Collate()([{**clip, "filler": False} for clip in clips])',
    ),
)
TRAINER_EVALUATES_ON_A_LOADER = (
    ("    use_cpu", '    eval_strategy="epoch", label_names=["label"], use_cpu'),
    (
        "train_dataset=loader",
        'train_dataset=loader, eval_dataset={"a": wdsaudio.Loader("valid/", 2, even=False, **CLIPS)}',
    ),
    ("default=None))\n", 'default=None))\narguments.eval_strategy = "no"\n'),
)


def stories(framework):
    at_end = SAVE_AT_EPOCH_END[framework]
    found = {
        "unbroken": chain(),
        # Mid-epoch, on the last batch, on the first, and on the last again.
        "resumed": chain(2, 3, 1, 4),
        "resumed at epoch ends": chain(7, 6, edits=(at_end,)),
        "accumulating": chain(accumulate=2),
        "accumulating, resumed": chain(2, 1, 3, 2, 3, accumulate=2),
    }
    if framework in BY_STEPS:
        found["mixing"] = chain(edits=(MIX,))
        found["mixing, resumed"] = chain(2, 3, 1, 4, edits=(MIX,))
        by_steps = (BY_STEPS[framework], *([NO_VALIDATION] if framework == LIGHTNING else []))
        found["resumed by steps"] = chain(2, 3, 1, edits=by_steps)
        found["resumed by steps at epoch ends"] = chain(7, 6, edits=(at_end, *by_steps))
    if framework == LIGHTNING:
        found["resumed by steps, validating"] = chain(2, 3, 1, edits=(BY_STEPS[framework],))
        found["validating"] = chain(edits=(NO_SANITY_CHECK, *GATHERS))
        found["resumed with validation mid-epoch"] = chain(2, 2, 1, 3, edits=(VALIDATE_OFTEN,))
        found["resumed after estimating its steps"] = chain(2, 3, 1, edits=(ESTIMATES_STEPS,))
        found["resumed with the callback named"] = chain(2, 3, edits=NAMES_THE_CALLBACK)
        found["resumed in pytorch_lightning"] = chain(2, 3, edits=OLD_PACKAGE)
        found["resumed after a peek"] = chain(2, 3, edits=(PEEKS,))
        found["resumed with two loaders"] = chain(2, 3, edits=TWO_LOADERS)
        found["two loaders, other batch size"] = [Run(2, edits=TWO_LOADERS), Run(None, 1, 8, TWO_LOADERS)]
        found["limited"] = chain(edits=(LIMITS_BATCHES,))
        found["limited and interrupted"] = chain(2, 1, 1, edits=(LIMITS_BATCHES,))
        found["tensor parallel"] = chain(edits=LIGHTNING_TENSOR_PARALLEL)
    if framework == TRAINER:
        found["resumed as Seq2SeqTrainer"] = chain(2, 3, edits=SEQ2SEQ)
        found["evaluating"] = chain(edits=TRAINER_EVALUATES)
        found["evaluating on a loader"] = chain(edits=TRAINER_EVALUATES_ON_A_LOADER, evaluates=True)
        found["other batch size"] = [Run(2), Run(batch_size=8)]
        found["other seed"] = [Run(2), Run(edits=(("BATCH_SIZE, **CLIPS", "BATCH_SIZE, seed=1, **CLIPS"),))]
        found["one rank less"] = [
            Run(7, edits=(VIRTUAL_RANKS,)),
            Run(None, 2, 4, (VIRTUAL_RANKS,), alone=True),
        ]
    else:
        found["other batch size"] = [Run(3), Run(1, batch_size=7), Run(5, batch_size=2), Run(batch_size=5)]
        found["one rank less"] = [Run(8, accumulate=2), Run(accumulate=2, batch_size=12, alone=True)]
    return found


class Interrupted(Exception):
    pass


def perform(framework, run, number):
    """Runs the recipe in the working directory, and leaves there what came of it."""
    names = run_examples(PAGE, "The model")
    names.update(BATCH_SIZE=run.batch_size, ACCUMULATE=run.accumulate, SAVE_EVERY=1)
    recipe, *evaluation = code_blocks(PAGE, framework)
    for old, new in [*run.edits, *([DECAY] if framework == LIGHTNING else [])]:
        assert recipe.count(old) == 1, old
        recipe = recipe.replace(old, new)
    forward, ledger = names["Classifier"].forward, Ledger(Path("ledger"), number)
    outcome = {"batches": 0, "evaluated": []}

    def watched_forward(model, **batch):
        if not model.training:
            outcome["evaluated"] += batch["key"]
        elif outcome["batches"] == run.batches:
            raise Interrupted
        else:
            outcome["batches"] += 1
            ledger.note(batch["key"], batch["filler"])
        return forward(model, **batch)

    names["Classifier"].forward = watched_forward
    torch.manual_seed(number)
    try:
        with ledger:
            exec(recipe + "".join(evaluation * run.evaluates), names)
    except Interrupted:
        pass
    except wdsaudio.StateError as error:
        outcome["error"] = str(error)
    else:
        assert run.batches is None, "The recipe ended before its interruption."
        outcome["weights"] = torch.cat([each.flatten() for each in names["model"].parameters()]).tolist()
        outcome["scheduler steps"] = framework == ACCELERATE and names["scheduler"].scheduler.last_epoch
        outcome["metrics"] = names.get("metrics")
    Path(f"outcome-{os.getenv('RANK', '0')}.json").write_text(json.dumps(outcome))


def prepare(framework, sets, folder):
    for name in stories(framework):
        shutil.copytree(sets, folder / name)


def perform_all(framework, alone):
    for name, story in stories(framework).items():
        for number, run in enumerate(story):
            if run.alone == alone:
                with chdir(name):
                    perform(framework, run, number)
                if not alone:
                    dist.barrier()  # In the group that the framework started in the first run.


def main():
    framework = sys.argv[1]
    perform_all(framework, alone=False)
    dist.destroy_process_group()
    if os.environ["RANK"] == "0":
        for name in list(os.environ):
            if name.endswith(("RANK", "WORLD_SIZE")) or name.startswith("TORCHELASTIC"):
                del os.environ[name]
        if framework != LIGHTNING:
            sys.modules["accelerate.state"].AcceleratorState._reset_state(reset_partial_state=True)
        perform_all(framework, alone=True)


if __name__ == "__main__":
    main()
