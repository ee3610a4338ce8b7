"""One rank of scripts/finetune_whisper.py, which dies halfway through saving the state of step 6."""

import os
import runpy
import signal
from pathlib import Path

from transformers import TrainerState

from tests.doc_examples import REPOSITORY


def main():
    save = TrainerState.save_to_json

    def risky_save(state, path):
        save(state, path)
        if state.global_step == 6:
            os.truncate(path, Path(path).stat().st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    TrainerState.save_to_json = risky_save
    runpy.run_path(str(REPOSITORY / "scripts" / "finetune_whisper.py"), run_name="__main__")


if __name__ == "__main__":
    main()
