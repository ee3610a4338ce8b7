"""Batches stay what the first release delivered.

Commit 8258e47 packed `data/` and recorded its batches with `cases.delivered`. Never record them again.
"""

import json

import numpy as np
import pytest

from tests.pinned.cases import CLOSE, DATA, EXACT, SAMPLED, delivered

RECORDS = json.loads((DATA / "batches.json").read_text())


@pytest.mark.parametrize("name", SAMPLED)
def test_a_saved_state_finishes_its_sampled_epoch_bit_for_bit(name):
    steps = len(RECORDS[name]) // (2 * EXACT[name][1])
    expected = [record for number, record in enumerate(RECORDS[name]) if number % steps]
    assert delivered(EXACT[name], exact=True, resumed=True)[0] == expected


@pytest.mark.parametrize("name", [name for name in EXACT if name not in SAMPLED])
def test_lossless_batches_are_the_same_bit_for_bit(name):
    assert delivered(EXACT[name], exact=True)[0] == RECORDS[name]


@pytest.mark.parametrize("name", CLOSE)
def test_resampled_and_lossy_batches_stay_within_the_documented_error(name):
    records, probes = delivered(CLOSE[name], exact=False)
    assert records == RECORDS[name]
    with np.load(DATA / "probes.npz") as recorded:
        np.testing.assert_allclose(probes, recorded[name], rtol=0, atol=1e-5)


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_workers_deliver_the_pinned_batches(worker_type):
    records, _ = delivered(EXACT["stereo"], exact=True, num_workers=2, worker_type=worker_type)
    assert records == RECORDS["stereo"]
