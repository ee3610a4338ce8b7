"""torchcodec in a Dataset over loose files. It decodes only the crop, and WAV with its quick WavDecoder.

Mixing and resampling are the other peers', which are quicker than asking FFmpeg for them.
"""

from pathlib import Path

from torchcodec.decoders import AudioDecoder, WavDecoder

from ..corpora import Corpus
from ..jobs import Job
from . import Epochs, files
from .decoding import Samples

prepare = files.prepare


def epochs(job: Job, corpus: Corpus, folder: Path, workers: int) -> Epochs:
    def read(path: str, start: int, out: Samples) -> None:
        decoder = WavDecoder(path) if corpus.extension == "wav" else AudioDecoder(path)
        # An MP3 stream begins after the encoder's delay.
        begin = (decoder.metadata.begin_stream_seconds_from_header or 0) + start / corpus.rate
        channels = decoder.get_samples_played_in_range(begin, begin + len(out) / corpus.rate).data.numpy()
        for column, samples in zip(out.reshape(len(out), -1).T, channels[:, : len(out)], strict=True):
            column[: len(samples)] = samples
        out[channels.shape[1] :] = 0

    return files.epochs(job, corpus, folder, workers, read)
