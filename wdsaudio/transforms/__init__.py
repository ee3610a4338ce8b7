"""Augmentation, features and text transforms for `Loader(transform=...)` and `batch_transform=`."""

from ._acoustics import AddNoise, Reverb
from ._compose import Compose
from ._degradations import Clipping, Codec, LowPass
from ._features import Fbank, LogMel
from ._functions import Random
from ._levels import Gain, Normalize, Rescale
from ._masking import SpecAugment
from ._routing import Keep, OneOf
from ._text import Tokenize, Vocabulary
from ._whisper import WhisperFeatures

__all__ = [
    "AddNoise",
    "Clipping",
    "Codec",
    "Compose",
    "Fbank",
    "Gain",
    "Keep",
    "LogMel",
    "LowPass",
    "Normalize",
    "OneOf",
    "Random",
    "Rescale",
    "Reverb",
    "SpecAugment",
    "Tokenize",
    "Vocabulary",
    "WhisperFeatures",
]
