"""`help()` is enough: every public name has a docstring, which names its arguments and no others."""

import inspect
import re

import pytest


def public_names(module):
    for name in module.__all__:
        value = getattr(module, name)
        if not inspect.ismodule(value):
            yield name, value
        if inspect.isclass(value):
            yield from ((f"{name}.{member}", found) for member, found in own_members(value).items())


def own_members(cls):
    """Methods and properties that wdsaudio defines, less those that override another library's."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("wdsaudio")]
    theirs = [base for base in cls.__mro__ if base not in ours]
    return {
        name: getattr(cls, name)
        for base in ours
        for name, value in vars(base).items()
        if hasattr(value, "__get__") and not name.startswith("_")
        if not any(hasattr(other, name) for other in theirs)
    }


def arguments(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return set()
    return set(inspect.signature(value).parameters) - {"self"}


def described_arguments(docstring):
    section = re.search(r"^Args:\n((?: .*\n?)+)", inspect.cleandoc(docstring), re.MULTILINE)
    return set(re.findall(r"^    \**(\w+): \S", section[1], re.MULTILINE)) if section else set()


@pytest.mark.parametrize("module", ["", ".transforms", ".lightning", ".transformers"])
def test_every_public_name_describes_its_arguments(module):
    if module in (".lightning", ".transformers"):
        pytest.importorskip(module[1:])
    faults = {}
    for name, value in public_names(pytest.importorskip(f"wdsaudio{module}")):
        # A dataclass without a docstring gets its signature as one.
        if not value.__doc__ or value.__doc__.startswith(f"{name}("):
            faults[name] = "no docstring"
        elif wrong := arguments(value) ^ described_arguments(value.__doc__):
            faults[name] = sorted(wrong)
    assert faults == {}
