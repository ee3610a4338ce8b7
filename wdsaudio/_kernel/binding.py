"""Choosing the build of the kernel for this processor, and calling it."""

import logging
import mmap
import os
import platform
from collections import deque
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from .._base.arguments import checked_choice

VARIABLE = "WDSAUDIO_KERNEL"
_SCRATCH_BYTES = 24 << 20  # Address space: only what a call touches becomes memory.
_BASELINES = {"x86_64": "SSE2", "aarch64": "NEON", "arm64": "NEON"}

_log = logging.getLogger("wdsaudio")
# Kept between calls, because fresh pages would cost more than the work done in them.
_spare_scratch: deque[mmap.mmap] = deque()


@cache
def _chosen() -> tuple[ModuleType | None, str]:
    """The module, and its description."""
    wanted = checked_choice(
        VARIABLE, os.environ.get(VARIABLE, "").lower() or "avx2", ("python", "baseline", "avx2")
    )
    if wanted == "python":
        return None, f"no C kernel, because {VARIABLE}=python"
    try:
        baseline = import_module("._baseline", __package__)
    except ImportError as error:
        cause, cure = _cause_and_cure(error)
        _log.warning(
            "wdsaudio runs without its C kernel, because %s, so loading is several times slower. %s. "
            "Setting %s=python silences this warning.",
            *(cause, cure, VARIABLE),
        )
        return None, f"no C kernel, because {cause}"
    description = f"C kernel with {_BASELINES.get(platform.machine(), 'portable vectors')}"
    if wanted == "avx2" and baseline.has_avx2():
        try:
            return import_module("._avx2", __package__), "C kernel with AVX2"
        except ImportError:
            description += ", because the AVX2 build is missing or does not load"
    return baseline, description


def _cause_and_cure(error: ImportError) -> tuple[str, str]:
    """Why the baseline build could not be imported, and what to do about it."""
    root = Path(__file__).parents[2]
    reinstall = "install wdsaudio again with pip's --no-cache-dir"
    if not isinstance(error, ModuleNotFoundError):
        return f"it does not load ({error})", f"On this machine, {reinstall}"
    compiler = "a C compiler and Python's headers (on Debian, build-essential and python3-dev)"
    if (root / "setup.py").exists() and Path(__file__).with_name("module.c").exists():
        cure = f"Run `pip install -e .` there, which builds it with {compiler}"
        return f"Python imported the source folder {root}, where it is not built", cure
    return "it was not built", f"Install {compiler}, then {reinstall}"


def available() -> bool:
    return _chosen()[0] is not None


def describe() -> str:
    return _chosen()[1]


def run(name: str, *arguments: Any) -> int:
    """Make one of the calls in calls.c. An argument is a contiguous buffer, or a list of them."""
    module = _chosen()[0]
    assert module
    try:
        scratch = _spare_scratch.pop()
    except IndexError:
        scratch = mmap.mmap(-1, _SCRATCH_BYTES, mmap.MAP_PRIVATE)
    try:
        result: int = module.run(name, scratch, *arguments)
    finally:
        _spare_scratch.append(scratch)
    if result < 0:
        raise ValueError(f"The kernel's {name} cannot take these arguments. Build the kernel again.")
    return result
