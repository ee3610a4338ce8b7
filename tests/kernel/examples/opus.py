import numpy as np

from tests.audio.files import Clip, by_ffmpeg, sound
from tests.audio.reads import kernel_arguments
from wdsaudio import _kernel


def encoded(channels, seconds, bit_rate, page_duration=1_000_000, **encoding):
    encoding["compression_level"] = "0"
    pages = {"page_duration": str(page_duration), "fflags": "+bitexact"}
    return Clip(
        by_ffmpeg(sound(int(16000 * seconds), channels), 16000, "ogg", "libopus", bit_rate, encoding, **pages)
    )


def make_calls():
    clips = [
        encoded(1, 3, 8000, application="voip"),
        encoded(1, 2, 8000, 20_000, application="voip"),
        encoded(2, 2, 12000, frame_duration="60"),
        encoded(1, 1.5, 24000, application="lowdelay", frame_duration="10"),
        encoded(6, 0.3, 64000),
        encoded(2, 0.7, 500_000, frame_duration="120", vbr="off"),
    ]
    random = np.random.default_rng(0)
    for clip in clips:
        for out_rate in 16000, 22050:
            total = clip.layout.frames * out_rate // 48000
            for start, count in (0, total), (int(random.integers(total // 2, total - 300)), 300):
                _kernel.run("fill", *kernel_arguments(clip, out_rate, start, count))
