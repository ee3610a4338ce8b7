"""Real ranks, started by torchrun."""

import os
import subprocess
import sys

from tests.doc_examples import REPOSITORY


def torchrun(ranks, *arguments, cwd, succeeds=True, gpus=False):
    """Returns all that the launcher and the ranks printed."""
    command = [
        *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *("--standalone", "--local-addr=127.0.0.1", *map(str, arguments)),
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY), os.getenv("PYTHONPATH")])),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        **({"NCCL_SOCKET_IFNAME": "lo"} if gpus else {"CUDA_VISIBLE_DEVICES": ""}),
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
    }
    with subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as launcher:
        try:
            output = launcher.communicate(timeout=600)[0]
        finally:
            launcher.terminate()  # Unlike SIGKILL, this lets torchrun end its ranks.
    assert (launcher.returncode == 0) == succeeds, output[-8000:]
    return output
