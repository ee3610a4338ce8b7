"""Functions for stages. They stand in a module so that they pickle."""

from tests.loading.data import number_of


def is_fifth(sample):
    return number_of(sample["__key__"]) % 5 == 0


def with_gain(sample):
    return sample | {"audio": sample["audio"] * sample["rng"].uniform(0.5, 1)}


def twice(samples):
    for sample in samples:
        yield sample
        yield sample


FIFTHS = [f"clip{number:05d}" for number in range(0, 41, 5)]
