"""Builds the C kernel, once for each instruction set. All else is in pyproject.toml."""

import platform
import re
import sysconfig
from copy import copy
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNEL = Path("wdsaudio/_kernel")
# Without fused multiplies, every instruction set rounds alike.
FLAGS = ["-std=c11", "-O3", "-g0", "-ffp-contract=off", "-fno-strict-aliasing", "-fvisibility=hidden"]
INSTRUCTION_SETS = {"baseline": []} | (
    {"avx2": ["-mavx2", "-mbmi2"]} if platform.machine() == "x86_64" else {}
)
# One wheel serves every Python from 3.11 on. Free-threaded Python has no such stable ABI, and gets its own.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildApart(build_ext):
    """Builds the modules side by side. They share their sources, so each needs its own folder for objects."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = True

    def build_extension(self, extension):
        apart = copy(self)
        apart.build_temp = str(Path(self.build_temp, extension.name))
        build_ext.build_extension(apart, extension)

    def get_ext_filename(self, fullname):
        # Python 3.15 adds the platform to the suffix, and older Pythons would not find the kernel under it.
        return re.sub(r"\.abi3-[\w-]+\.so$", ".abi3.so", super().get_ext_filename(fullname))


setup(
    ext_modules=[
        Extension(
            f"wdsaudio._kernel._{name}",
            sources=sorted(map(str, KERNEL.glob("*.c"))),
            depends=sorted(map(str, KERNEL.glob("*.h"))),
            define_macros=[
                ("MODULE", f"_{name}"),
                *([("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else []),
            ],
            extra_compile_args=[*FLAGS, *flags],
            libraries=["m"],
            py_limited_api=STABLE_ABI,
            optional=True,  # Without a compiler the package still installs, and Python does the work.
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
    cmdclass={"build_ext": BuildApart},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
