"""Readers only check that audio exists, so these tests use empty files."""

from wdsaudio._ingest.manifests import BadRow, Row, read_manifest


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rows(source, **options):
    found = list(read_manifest(source, **options))
    assert [row for row in found if not isinstance(row, Row)] == []
    return found


def fields(source, **options):
    return [row.fields for row in rows(source, **options)]


def column(source, name, **options):
    return [row.fields[name] for row in rows(source, **options)]


def spans(source, **options):
    return [row.audio["audio"].span for row in rows(source, **options)]


def paths(source, **options):
    return [row.audio["audio"].content for row in rows(source, **options)]


def faults(source, **options):
    return [
        f"{row.place}: {row.cause}" for row in read_manifest(source, **options) if isinstance(row, BadRow)
    ]
