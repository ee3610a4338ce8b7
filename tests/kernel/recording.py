"""Records the calls that examples/ make, for the runner and the fuzzer. serial_call.h gives the format.

`python -m tests.kernel.recording FOLDER` writes the small ones there, as seeds.
"""

import pkgutil
import struct
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from wdsaudio._kernel import binding

from . import examples

EXAMPLES = [module.name for module in pkgutil.iter_modules(examples.__path__)]
MAX_SEED_BYTES = 1 << 17


class Call(NamedTuple):
    request: bytes
    answer: bytes  # As the runner writes it.


class Recorder:
    def __init__(self, build):
        self.build, self.calls = build, []
        self.use_libopus = build.use_libopus

    def run(self, name, scratch, *arguments):
        lists = [argument if isinstance(argument, list) else [argument] for argument in arguments]
        request = [name.encode().ljust(16, b"\0")]
        for buffers in lists:
            request.append(struct.pack("<I", len(buffers)))
            for whole in map(_bytes, buffers):
                given = whole.rstrip(b"\0")
                request += [struct.pack("<II", len(whole), len(given)), given]
        result = self.build.run(name, scratch, *arguments)
        answer = [struct.pack("<q", result), *(_bytes(buffer) for buffers in lists for buffer in buffers)]
        self.calls.append(Call(b"".join(request), b"".join(answer)))
        return result


def _bytes(buffer):
    return memoryview(buffer).tobytes()


def record(example, build="baseline"):
    recorder = Recorder(import_module(f"wdsaudio._kernel._{build}"))
    with mock.patch.object(binding, "_chosen", return_value=(recorder, build)):
        import_module(f"{examples.__name__}.{example}").make_calls()
    return recorder.calls


if __name__ == "__main__":
    for example in EXAMPLES:
        seeds = [call.request for call in record(example) if len(call.request) <= MAX_SEED_BYTES]
        assert seeds, f"examples/{example}.py makes no call that is small enough for a seed"
        for number, seed in enumerate(seeds):
            Path(sys.argv[1], f"{example}-{number}").write_bytes(seed)
