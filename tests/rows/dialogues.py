"""The usual clips as dialogues of one to seven turns."""

from itertools import accumulate, pairwise

import wdsaudio
from tests.rows.data import CLIPS, key, row

DIALOGUES = wdsaudio.Sequences("dialogue", order="turn")
_BOUNDS = [0, *accumulate([1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 7, 2, 2])]
TURNS = [list(map(key, range(*ends))) for ends in pairwise(_BOUNDS)]
assert _BOUNDS[-1] == CLIPS


def make_dialogues(folder):
    """Packed in a random order, so that nothing but the columns tells the dialogues."""
    rows = (
        row(number, dialogue=f"d{at}", turn=5 * (number - first))
        for at, (first, end) in enumerate(pairwise(_BOUNDS))
        for number in range(first, end)
    )
    wdsaudio.pack(rows, folder, shard_clips=17, num_workers=1)
    return wdsaudio.Dataset(folder)


def sequences_of(batch):
    """The keys of each sequence that is no filler."""
    ends = pairwise(batch["sequence_offsets"].tolist())
    return [batch["key"][first:end] for first, end in ends if not batch["filler"][first:end].any()]
