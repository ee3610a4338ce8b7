"""torchcodec in a Dataset over loose files. It decodes only the crop, and WAV with its quick WavDecoder.

Mixing and resampling are the other peers', which are quicker than asking FFmpeg for them.
"""

from dataclasses import replace
from pathlib import Path

from ..corpora import Corpus
from ..jobs import Job
from . import Epochs, files

prepare = files.prepare


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    return files.epochs(replace(job, library="torchcodec"), corpus, folder, workers)
