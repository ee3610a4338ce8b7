"""Ranks as threads on one real store, which outlives them as torchrun's outlives a restart of the workers."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch.distributed as dist

import wdsaudio
from wdsaudio._runtime import agreement


def life(store, facts, late=None):
    """What each rank is told. A rank whose facts are None has crashed, and the `late` one starts last."""

    def rank(number):
        time.sleep(0.05 * (number == late))
        try:
            own = facts[number]
            return own and agreement.require_agreement(store, "group", number, len(facts), own)
        except wdsaudio.StateError as error:
            return str(error)

    with ThreadPoolExecutor(len(facts)) as pool:
        return list(pool.map(rank, range(len(facts))))


@pytest.mark.parametrize("late", [0, 1, 2])
@pytest.mark.parametrize("crashed", [None, 0, 1])
def test_what_an_earlier_life_left_in_the_store_neither_stalls_nor_misleads(
    monkeypatch, caplog, crashed, late
):
    store = dist.HashStore()
    with monkeypatch.context() as impatient:
        impatient.setattr(agreement, "_PATIENCE_SECONDS", 0.1)
        life(store, [None if rank == crashed else {"step": 0} for rank in range(3)])
    caplog.clear()
    assert life(store, [{"step": 5}] * 3, late) == [None] * 3
    assert life(store, [{"step": 5}] * 4, late) == [None] * 4
    assert all(
        "step is 7 on rank 2 and 6 on rank 0" in told
        for told in life(store, [{"step": 6}] * 2 + [{"step": 7}], late)
    )
    assert life(store, [{"step": 8}] * 3, late) == [None] * 3
    assert not caplog.text


def test_ranks_that_start_late_pass_and_a_rank_that_stays_alone_does_not(monkeypatch):
    store = dist.HashStore()
    monkeypatch.setattr(agreement, "_PATIENCE_SECONDS", 0.02)
    assert life(store, [{"step": 0}, None]) == life(store, [None, {"step": 0}]) == [None, None]
    for _ in range(2):  # Coming twice does not count as two ranks.
        first = agreement.RollCall(store, "loop", 0, 2)
        with pytest.raises(wdsaudio.StateError, match=r"Only 1 of 2 ranks.*The cure"):
            first.require_all("The cure.")
    assert agreement.RollCall(store, "loop", 1, 2).complete() and first.complete()
