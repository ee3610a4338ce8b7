"""What the contenders are asked to deliver."""

from dataclasses import dataclass

BATCH_SIZE = 32
BATCH_SECONDS = 200
UNBUCKETED_BATCH_SIZE = 16  # whole LibriSpeech clips: the power of two nearest to BATCH_SECONDS of audio
SHUFFLE_BUFFER = 1000  # clips a worker, for the peers that stream


@dataclass(frozen=True)
class Job:
    """Shuffled float32 batches [clips, 1, frames]: random crops, short clips repeated, or whole clips."""

    title: str
    kind: str  # one of corpora.KINDS
    clips: int
    seconds: float | None = 3  # None: whole clips, padded, BATCH_SECONDS a batch
    rate: int = 16000
    library: str | None = None  # that the peers decode with; the race finds the quickest

    @property
    def frames(self) -> int | None:
        return None if self.seconds is None else round(self.seconds * self.rate)


# Whole numbers of shards and batches, so that no peer's workers get uneven shares.
JOBS = {
    "flac": Job("FLAC crops", "flac", 2048),
    "whole": Job("Whole FLAC", "flac", 1024, seconds=None),
    "wav": Job("WAV crops", "wav", 2048),
    "fsdd": Job("FSDD, resampled and repeated", "fsdd", 3072),
    "stereo": Job("44.1 kHz stereo FLAC crops", "stereo", 512),
    "mp3": Job("48 kHz MP3 crops", "mp3", 1024),
    "mp3-whole": Job("Whole 24 kHz MP3", "mp3-24", 512, seconds=None),
    "mp3-stereo": Job("44.1 kHz stereo MP3 crops", "mp3-stereo", 512),
    "opus": Job("Opus speech crops", "opus", 512),
    "opus-hour": Job("Opus speech crops of an hour", "opus-hour", 512),
    "opus-whole": Job("Whole Opus speech", "opus", 512, seconds=None),
    "opus-hybrid": Job("Opus crops, hybrid mode", "opus-hybrid", 512),
    "opus-music": Job("Opus crops, music mode", "opus-music", 512),
}
