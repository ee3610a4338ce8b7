"""Write docs/reference.md from the docstrings, which griffe reads without importing them.

With --check, write nothing, and fail if the page is stale.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import griffe

REPOSITORY = Path(__file__).parent.parent
PAGE = REPOSITORY / "docs" / "reference.md"
# These classes' methods are their frameworks' hooks, which the frameworks describe.
FRAMEWORKS = ("lightning", "transformers")
COLUMNS = {"parameters": ("Argument", "Default", "Meaning"), "attributes": ("Attribute", "Meaning")}
TOP = """\
<!-- `make docs` writes this page from the docstrings. Edit those. -->

# Reference

This page lists every public name, with the text that `help()` gives for it. These names keep working in
later releases, and any name with a leading underscore is private. Warnings go to the logger `wdsaudio`, and
the version is `wdsaudio.__version__`. For the commands and their flags, run `wdsaudio --help`."""

Named = griffe.Object | griffe.Alias


def page() -> str:
    package = griffe.load("wdsaudio", search_paths=[REPOSITORY], docstring_parser="google")
    names = exported(package)
    errors = [each for each in names if each.name.endswith("Error")]
    parts = {
        "Classes and functions": [each for each in names if each not in errors],
        "Transforms": exported(package["transforms"]),
        "Frameworks": [each for module in FRAMEWORKS for each in exported(package[module])],
    }
    contents = [(f"[{title}](#{anchor(title)})", ", ".join(map(link, part))) for title, part in parts.items()]
    contents.append(("[Errors](#errors)", ", ".join(f"`{error.name}`" for error in errors)))
    blocks = [TOP, table(("Part", "Names"), contents)]
    for title, part in parts.items():
        blocks.append(f"## {title}")
        blocks.extend(block for each in part for block in entry(each, members=title != "Frameworks"))
    rows = [(f"`{error.name}`", bases(error), error.docstring.value) for error in errors]
    return "\n\n".join([*blocks, "## Errors", table(("Error", "Is also a", "Meaning"), rows)]) + "\n"


def exported(module: Named) -> list[Named]:
    return [module[str(name)] for name in module.exports if not module[str(name)].is_module]


def entry(named: Named, members: bool) -> Iterator[str]:
    yield f"### {title_of(named)}"
    parameters = signature(named)
    if len(parameters) > 8 and "*" in parameters:  # The table below has the rest.
        parameters[parameters.index("*") + 1 :] = ["..."]
    yield f"`{named.path}({', '.join(parameters)})`"
    yield from described(named)
    if named.is_class and members:
        for name, member in named.all_members.items():
            if not name.startswith("_") and member.docstring:
                yield f"#### {named.name}.{name}"
                if member.is_function:
                    yield f"`{name}({', '.join(signature(member))})`"
                yield from described(member)


def signature(named: Named) -> list[str]:
    """The parameters as they are written, without annotations."""
    written: list[str] = []
    for each in named.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(each.kind.value, "")
        if each.kind.value == "keyword-only" and not any(word.startswith("*") for word in written):
            written.append("*")
        if each.name not in ("self", "cls"):
            written.append(stars + each.name + ("" if stars or each.default is None else f"={each.default}"))
    return [word.replace("'", '"') for word in written]


def described(named: Named) -> Iterator[str]:
    for section in named.docstring.parsed:
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind == "parameters":
            defaults = dict(word.partition("=")[::2] for word in signature(named))
            rows = [(code(each.name), code(defaults[each.name]), each.description) for each in section.value]
            yield table(COLUMNS[kind], rows)
        elif kind == "attributes":
            yield table(COLUMNS[kind], [(code(each.name), each.description) for each in section.value])
        elif kind == "raises":
            yield from (f"**Raises `{each.annotation}`:** {each.description}" for each in section.value)
        elif kind == "returns":
            yield "**Returns:** " + " ".join(each.description for each in section.value)
        else:
            sys.exit(f"{named.path}: the page has no form for a docstring's {kind} section.")


def table(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def bases(error: Named) -> str:
    return ", ".join(code(str(base)) for base in error.bases)


def title_of(named: Named) -> str:
    return named.path.removeprefix("wdsaudio.")


def anchor(title: str) -> str:
    return title.lower().replace(".", "").replace(" ", "-")


def link(named: Named) -> str:
    return f"[`{named.name}`](#{anchor(title_of(named))})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    if not parser.parse_args().check:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/reference.md is older than the docstrings. Run `make docs`.")


if __name__ == "__main__":
    main()
