"""Every build gives the same bits."""

import platform
import shutil
import subprocess
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from .reads import needs_kernel
from .recording import EXAMPLES, record

pytestmark = needs_kernel

HERE = Path(__file__).parent
KERNEL = HERE.parents[1] / "wdsaudio" / "_kernel"
SOURCES = [str(path) for path in KERNEL.glob("*.c") if path.name != "module.c"]
FLAGS = [
    "-std=c11",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-Wall",
    "-Wextra",
    "-Werror",
    f"-I{KERNEL}",
]
FLAGS += ["-Wno-missing-field-initializers"]

on_baseline = cache(record)


@pytest.mark.parametrize("example", EXAMPLES)
def test_avx2(example):
    if not import_module("wdsaudio._kernel._baseline").has_avx2():
        pytest.skip("needs a processor with AVX2")
    pairs = list(zip(record(example, "avx2"), on_baseline(example), strict=True))
    assert pairs
    assert [at for at, (call, expected) in enumerate(pairs) if call != expected] == []


@pytest.fixture(scope="module")
def aarch64_runner(tmp_path_factory):
    if not shutil.which("aarch64-linux-gnu-gcc") or not shutil.which("qemu-aarch64"):
        pytest.skip("needs gcc-aarch64-linux-gnu and qemu-user")
    runner = tmp_path_factory.mktemp("aarch64") / "runner"
    sources = [HERE / "runner.c", *SOURCES]
    subprocess.run(
        ["aarch64-linux-gnu-gcc", *FLAGS, "-O2", "-static", *sources, "-lm", "-o", runner], check=True
    )
    return runner


@pytest.mark.parametrize("example", sorted(set(EXAMPLES) - {"opus"}))  # The runner has no libopus.
def test_aarch64(example, aarch64_runner):
    calls = on_baseline(example)
    requests = b"".join(call.request for call in calls)
    answers = subprocess.run(
        ["qemu-aarch64", aarch64_runner], input=requests, capture_output=True, check=True
    ).stdout
    for at, call in enumerate(calls):
        is_same = answers.startswith(call.answer)
        assert is_same, f"call {at} differs"
        answers = answers[len(call.answer) :]


@pytest.mark.skipif(
    not shutil.which("clang") or platform.machine() != "x86_64", reason="needs clang on x86-64"
)
@pytest.mark.parametrize("flags", [[], ["-mavx2", "-mbmi2"]], ids=["baseline", "avx2"])
def test_clang_finds_nothing_to_warn_of(flags):
    subprocess.run(["clang", *FLAGS, *flags, "-fsyntax-only", *SOURCES], check=True)
