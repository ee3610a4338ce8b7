"""Uses that would go wrong in silence are refused."""

from itertools import islice

import pytest
import torch

import wdsaudio
from tests.loading.data import RATE, keys_of


def test_a_plain_resume_warns_of_nothing(packed, caplog):
    loader = wdsaudio.Loader(packed(64), 8, num_workers=0)
    loader.seek(0, 5)
    counts = []
    for epoch in range(2):
        loader.set_epoch(epoch)
        counts.append(len(keys_of(loader)))
    assert counts == [24, 64] and not caplog.text


def test_default_collate_is_refused_whole_and_serves_for_chosen_keys(packed):
    def collate(samples):
        return torch.utils.data.default_collate([(s["audio"], s["epoch_seed"]) for s in samples])

    with pytest.raises(wdsaudio.SettingsError, match="Leave collate_fn out"):
        wdsaudio.Loader(packed(7), 7, collate_fn=torch.utils.data.default_collate)
    loader = wdsaudio.Loader(packed(7), 7, seconds=1, collate_fn=collate)
    for _ in range(8):
        [(audio, seeds)] = loader
        assert audio.shape == (7, 1, loader.sample_rate) == (7, 1, RATE) and seeds.dtype == torch.int64


def test_a_first_look_or_set_epoch_or_a_fixed_order_warns_of_nothing(packed, caplog):
    looked, stepped, fixed = (wdsaudio.Loader(packed(64), 8, shuffle=n < 2, num_workers=0) for n in range(3))
    next(iter(looked))
    assert len(keys_of(looked)) == 64
    for epoch in range(3):
        stepped.set_epoch(epoch)
        assert len(keys_of(islice(stepped, 3))) == len(keys_of(islice(fixed, 3))) == 24
    assert not caplog.text


SLURM = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}


@pytest.mark.parametrize(
    ("variables", "clips", "fault"),
    [
        ({"WORLD_SIZE": "2", "LOCAL_RANK": "1", "NODE_RANK": "0"}, 64, "RANK is not set"),
        (SLURM, 64, "srun has started 2 tasks"),
        (SLURM | {"WORLD_SIZE": "2"}, 64, "RANK is not set"),
        (SLURM | {"WORLD_SIZE": "2", "RANK": "0"}, 32, "share of rank 0"),
        ({"OMPI_COMM_WORLD_SIZE": "4", "OMPI_COMM_WORLD_RANK": "0"}, 64, "mpirun has started 4 tasks"),
        ({"PMI_SIZE": "4", "PMI_RANK": "3"}, 64, "mpirun has started 4 tasks"),
        (SLURM | {"WORLD_SIZE": "2", "RANK": "1"}, 32, None),
        (SLURM | {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_WORLD_SIZE": "1"}, 32, None),
        (SLURM | {"SLURM_STEP_NUM_TASKS": "1"}, 64, None),
        ({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}, 64, None),
    ],
)
def test_tasks_that_lack_their_ranks_may_look_but_not_loop(packed, monkeypatch, variables, clips, fault):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert len(keys_of(wdsaudio.Loader(packed(64), 8, world_size=1))) == 64
    loader = wdsaudio.Loader(packed(64), 8, num_workers=0)
    assert 8 * len(loader) == clips and len(next(iter(loader))["key"]) == 8
    if not fault:
        assert len(keys_of(loader)) == clips
        return
    for batches in (loader, loader.endless(), wdsaudio.Loader(packed(64), 64)):
        with pytest.raises(wdsaudio.SettingsError, match=f"{fault}.*init_process_group.*world_size=1"):
            list(islice(batches, 2))


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


# Forking is the quick way to get workers, and Python warns of it wherever some thread is running.
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:This DataLoader will create")
def test_a_dataloaders_workers_never_repeat_clips(packed):
    def through_workers(make, workers=2):
        return keys_of(
            torch.utils.data.DataLoader(
                Wrapped(make), None, num_workers=workers, multiprocessing_context="fork"
            )
        )

    def own_share():
        worker = torch.utils.data.get_worker_info()
        return wdsaudio.Loader(source, 8, rank=worker.id, world_size=worker.num_workers, num_workers=0)

    source = packed(64)
    loader = wdsaudio.Loader(source, 8, num_workers=0)
    for make in (lambda: loader, lambda: wdsaudio.Loader(source, 8, num_workers=0)):
        with pytest.raises(wdsaudio.SettingsError, match="2 workers would deliver the same clips"):
            through_workers(make)
        with pytest.raises(wdsaudio.SettingsError, match="every epoch would be the same"):
            through_workers(make, 1)
    keys = through_workers(own_share)
    assert len(keys) == len(set(keys)) == 64


@pytest.mark.parametrize("batch_size", [1, 4, None])
def test_a_dataloader_around_a_loader_is_told_the_cure(packed, batch_size):
    with pytest.raises(wdsaudio.SettingsError, match="Iterate the Loader itself"):
        next(iter(torch.utils.data.DataLoader(wdsaudio.Loader(packed(64), 8), batch_size)))
