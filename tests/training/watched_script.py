"""One rank of scripts/train_ddp.py, with a ledger: watched_script.py RUN FATAL_SAVE ARGUMENT...

The rank dies by SIGKILL halfway through writing checkpoint number FATAL_SAVE. Filler rows get features that
depend on RUN, so equal weights after different runs show that filler did not train.
"""

import io
import itertools
import os
import runpy
import signal
import sys
from pathlib import Path

import torch

import wdsaudio
from tests.doc_examples import REPOSITORY
from tests.training.ledger import Ledger


def main():
    run, fatal_save = int(sys.argv.pop(1)), int(sys.argv.pop(1))
    iterate, save, saves = wdsaudio.Loader.__iter__, torch.save, itertools.count(1)
    ledger = Ledger(Path("ledger"), run)

    def watched_batches(loader):
        for batch in iterate(loader):
            ledger.note(batch["key"], batch["filler"])
            if batch["filler"].any():
                batch["features"][batch["filler"]] = run / 10
                print("filler")
            yield batch

    def risky_save(state, file):
        if next(saves) == fatal_save:
            save(state, whole := io.BytesIO())
            file.write(whole.getvalue()[: whole.tell() // 2])
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)
        save(state, file)

    wdsaudio.Loader.__iter__, torch.save = watched_batches, risky_save
    with ledger:
        runpy.run_path(str(REPOSITORY / "scripts" / "train_ddp.py"), run_name="__main__")
    # A thread of gloo's that frees a tensor while Python ends would abort the process.
    threads = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    assert not [name for name in threads if "gloo" in name], threads


if __name__ == "__main__":
    main()
