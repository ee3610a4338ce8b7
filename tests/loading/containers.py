"""A batch of every kind of container that a `collate_fn` may return."""

import dataclasses
from collections import OrderedDict, UserDict, defaultdict, deque, namedtuple
from types import MappingProxyType

import torch
from torch.nn.utils.rnn import PackedSequence, pack_sequence

Pair = namedtuple("Pair", "audio key")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    audio: torch.Tensor
    twice: torch.Tensor = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", 2 * self.audio)


class MovesItself:
    def __init__(self, audio):
        self.audio = audio

    def pin_memory(self):
        return MovesItself(self.audio.pin_memory())

    def to(self, device):
        return MovesItself(self.audio.to(device))


def collate(samples):
    audio = samples[0]["audio"]
    return {
        "dataclass": Frozen(audio),
        "defaultdict": defaultdict(list, audio=audio),
        "ordered": OrderedDict(audio=audio),
        "user": UserDict(audio=audio),
        "read only": MappingProxyType({"audio": audio}),
        "nested": [(Pair(audio, "a"), deque([audio], 3), range(3), b"b", None)],
        "packed": pack_sequence([sample["audio"][0] for sample in samples], enforce_sorted=False),
        "own": MovesItself(audio),
    }


def tensors_of(batch):
    """Those that a move must reach. Also checks that each container is what it was."""
    [(pair, queue, *rest)] = batch["nested"]
    packed = batch["packed"]
    kinds = [
        dict,
        Frozen,
        defaultdict,
        OrderedDict,
        UserDict,
        MappingProxyType,
        list,
        PackedSequence,
        MovesItself,
    ]
    assert list(map(type, [batch, *batch.values()])) == kinds
    assert (batch["defaultdict"].default_factory, pair.key, queue.maxlen, rest) == (
        list,
        "a",
        3,
        [range(3), b"b", None],
    )
    assert packed.batch_sizes.device.type == "cpu"
    return [
        *(batch[name]["audio"] for name in ("defaultdict", "ordered", "user", "read only")),
        *(batch["dataclass"].audio, batch["dataclass"].twice, pair.audio, queue[0], batch["own"].audio),
        *(packed.data, packed.sorted_indices, packed.unsorted_indices),
    ]
