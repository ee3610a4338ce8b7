"""Augmentation, features and text transforms for `Loader(transform=...)` and `batch_transform=`."""

from ._acoustics import AddNoise, Reverb
from ._compose import Compose
from ._features import Fbank, LogMel
from ._levels import Gain, Normalize, Rescale
from ._masking import SpecAugment
from ._one_of import OneOf
from ._random import Random
from ._text import Tokenize, Vocabulary
from ._whisper import WhisperFeatures

__all__ = [
    "AddNoise",
    "Compose",
    "Fbank",
    "Gain",
    "LogMel",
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
