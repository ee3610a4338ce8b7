import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.doc_examples import REPOSITORY
from tests.loading.data import make, waveform

KEYS = [f"clip{number:05d}" for number in range(33)]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gloo")
    make(folder / "set", 10)
    make(folder / "set", range(10, 33), append=True)
    script = Path(__file__).with_name("gloo_rank.py")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [
        subprocess.Popen([sys.executable, script, str(n), folder / "set", folder], env=environment)
        for n in range(4)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0] * 4
    finally:
        for rank in ranks:
            rank.kill()
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(4)]


def test_uneven_shards_do_not_hang_and_give_each_clip_once(reports):
    for epoch in range(2):
        assert sorted(key for report in reports for key in report["epochs"][epoch]) == KEYS


def test_a_group_shares_the_data_among_its_members_only(reports):
    first, second, third, fourth = (report["group"] for report in reports)
    assert first == second and third == fourth and sorted(first + third) == KEYS
    assert reports[0]["alone"] == 33


def test_every_rank_gathers_each_clips_result_from_unequal_steps(reports):
    expected = {key: {"wave": waveform(key).tolist()} for key in KEYS}
    assert all(report["gathered"] == expected for report in reports)


def test_every_rank_is_told_what_the_ranks_disagree_on(reports):
    for report in reports:
        seed, batch, position = report["errors"]
        assert "seed is" in seed and "batch size is" in batch and "history is" in position


def test_sibling_groups_on_one_store_do_not_hear_each_other(reports):
    assert [report["siblings"] for report in reports] == [5] * 4


def test_after_a_break_all_ranks_go_on_to_the_next_epoch(reports):
    assert {report["broken off"][1] for report in reports} == {3}
    for loop in range(2):
        keys = [key for report in reports for batch in report["broken off"][0][loop] for key in batch]
        assert len(set(keys)) == len(keys) >= 24


def test_a_loop_on_one_rank_alone_is_an_error_and_a_look_is_not(reports):
    evaluation, endless, ahead = reports[0]["on its own"]
    assert all("Only 1 of 4 ranks" in error and "world_size=1" in error for error in (evaluation, endless))
    assert "went on to a new epoch without the others" in ahead


def test_a_crash_under_one_of_two_agents_resumes_with_no_stall(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *(
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nnodes=2",
            "--max-restarts=1",
            "--rdzv-backend=c10d",
        ),
        *(f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1", "--rdzv-id=crash"),
        *(Path(__file__).with_name("restarting_rank.py"), make(tmp_path / "set", 33), tmp_path),
    ]
    environment = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PYTHONPATH": str(REPOSITORY),
    }
    with (tmp_path / "log").open("w") as log:
        agents = [subprocess.Popen(command, env=environment, stdout=log, stderr=log) for _ in range(2)]
        try:
            codes = [agent.wait(300) for agent in agents]
        finally:
            for agent in agents:
                agent.terminate()
    printed = (tmp_path / "log").read_text()
    assert codes == [0, 0] and "Only 1 of" not in printed, printed[-4000:]
    assert sorted(key for path in tmp_path.glob("*.keys") for key in path.read_text().split()) == KEYS
