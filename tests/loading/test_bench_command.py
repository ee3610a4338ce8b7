import re

import pytest

from tests.foreign.tars import command
from wdsaudio._cli.diagnosis import Diagnosis, Speed


@pytest.mark.parametrize("options", [["--seconds", "0.05"], ["--batch-seconds", "2"]])
def test_bench_prints_both_speeds_and_a_verdict(packed, capsys, options):
    status, out, _ = command(capsys, "bench", packed(64), "--duration", "0", *options)
    assert status == 0
    assert re.fullmatch(
        r"From storage +[1-9][\d,]* clips/s.*\nFrom memory +[1-9][\d,]* clips/s\nLimited by .*\n", out
    )


@pytest.mark.parametrize(("stored", "limit"), [(50, "storage"), (90, "decoding"), (120, "decoding")])
def test_storage_is_blamed_only_when_it_costs_a_fifth(stored, limit):
    assert Diagnosis(Speed(0, stored, 0, 0), Speed(0, 100, 0, 0)).limit == limit


def test_bench_refuses_bad_settings_without_a_traceback(packed, capsys):
    status, _, err = command(capsys, "bench", packed(64), "--batch-size", "0")
    assert status == 1 and "--batch-size must be" in err and "Traceback" not in err
