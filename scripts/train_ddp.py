"""Train a small audio classifier with DistributedDataParallel.

    torchrun --nproc-per-node 2 scripts/train_ddp.py TRAIN [--eval TEST]

TRAIN and TEST are packed datasets with one class a clip: folders or URLs. After an interruption, run the
same command again, on any number of processes, and it goes on from its checkpoint, which all machines must
see. It uses GPUs (NCCL) if there is one for each process, and else the CPU (gloo).
"""

import argparse
import math
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

# An optimizer would import this later, and it would then keep the process group alive in default arguments.
# gloo's threads would outlive destroy_process_group, and abort the process if they free a tensor as it ends.
import torch.distributed.nn
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import wdsaudio
from wdsaudio.transforms import LogMel

SAMPLE_RATE, BINS = 16000, 40


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train", help="the training set")
    parser.add_argument("--eval", help="a set to evaluate on at the end")
    parser.add_argument("--epochs", type=int, default=10, help="default: %(default)s")
    parser.add_argument("--batch-size", type=int, default=16, help="clips a rank; default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.0, help="length of a crop; default: %(default)s")
    parser.add_argument("--lr", type=float, default=3e-3, help="first learning rate; default: %(default)s")
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.pt", help="default: %(default)s")
    parser.add_argument("--save-every", type=int, default=50, help="steps; default: %(default)s")
    args = parser.parse_args()
    if args.save_every < 1:
        parser.error("--save-every must be at least 1")
    if "LOCAL_WORLD_SIZE" not in os.environ:
        parser.error(f"start it with torchrun: torchrun --nproc-per-node 2 {sys.argv[0]} ...")
    return args


class Classifier(nn.Module):
    def __init__(self, classes: int, width: int = 64) -> None:
        super().__init__()
        # Not BatchNorm, whose statistics would include filler rows.
        self.layers = nn.Sequential(nn.GroupNorm(1, BINS))
        for inputs, stride in [(BINS, 2), (width, 2), (width, 1)]:
            self.layers.extend([nn.Conv1d(inputs, width, 5, stride, 2), nn.GroupNorm(4, width), nn.ReLU()])
        self.head = nn.Linear(width, classes)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(self.layers(features.transpose(1, 2)).mean(dim=-1))


def train(model: Classifier, loader: wdsaudio.Loader, args: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    parts = {"loader": loader, "model": model, "optimizer": optimizer}
    if args.checkpoint.exists():
        report(f"Resuming from {args.checkpoint}. Delete it to start afresh.")
        saved = torch.load(args.checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    parallel = DistributedDataParallel(model)
    for epoch in range(loader.epoch, args.epochs):
        for batch in loader:
            # A schedule by position in the data needs no state, and survives a change of world size.
            progress = (epoch + 1 - (loader.steps_left + 1) / len(loader)) / args.epochs
            optimizer.param_groups[0]["lr"] = args.lr * (1 + math.cos(math.pi * progress)) / 2

            logits = parallel(batch["features"])
            losses = nn.functional.cross_entropy(logits, batch["label"], reduction="none")
            # DDP averages over ranks. This weighs all clips of the step alike, and filler not at all.
            loss = (losses * ~batch["filler"]).sum() * dist.get_world_size() / loader.totals().clips
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            if dist.get_rank() == 0 and (loader.step % args.save_every == 0 or not loader.steps_left):
                save({name: part.state_dict() for name, part in parts.items()}, args.checkpoint)
                report(f"epoch {epoch}, step {loader.step}: loss {loss.item():.3f}")


def save(state: dict[str, object], path: Path) -> None:
    """A crash at any moment leaves the old checkpoint or the new one, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.tmp")
    with unfinished.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


@torch.no_grad()
def evaluate(model: Classifier, loader: wdsaudio.Loader, device: torch.device) -> None:
    """Ranks may take different numbers of steps here, so the loop has no collective and no DDP."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        counts[0] += (model(batch["features"]).argmax(dim=1) == batch["label"]).sum()
        counts[1] += len(batch["label"])
    dist.all_reduce(counts)
    correct, clips = counts.tolist()
    report(f"accuracy {correct / clips:.1%}: {correct} of {clips} clips")


def report(message: str) -> None:
    if dist.get_rank() == 0:
        print(message, flush=True)


def run(args: argparse.Namespace, device: torch.device) -> None:
    shared = {"seconds": args.seconds, "sample_rate": SAMPLE_RATE, "device": device}
    shared["batch_transform"] = LogMel(BINS, floor=1e-6)
    loader = wdsaudio.Loader(args.train, args.batch_size, **shared)
    classes = loader.dataset.labels
    if not classes or not isinstance(loader.dataset[0]["label"], int):
        sys.exit("The training set needs one class label for each clip.")
    if args.eval:
        test = wdsaudio.Loader(args.eval, args.batch_size, crop="center", shuffle=False, even=False, **shared)
        if test.dataset.labels != classes:
            sys.exit("The two sets have different classes. Pack the second with --labels-from TRAIN.")

    torch.manual_seed(0)
    model = Classifier(len(classes)).to(device)
    train(model, loader, args)
    if args.eval:
        evaluate(model, test, device)


def main() -> None:
    args = parse_arguments()
    # NCCL cannot share a GPU between ranks.
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpus else "cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpus else "gloo")
    report(f"Training on {dist.get_world_size()} ranks ({device.type}).")
    try:
        run(args, device)
    except wdsaudio.Error as error:
        sys.exit(f"error: {error}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
