"""Archives of every kind, made by the standard library and by pyarrow."""

import io
import tarfile
import zipfile

import pyarrow

KINDS = ["tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "zip"]


def archive_bytes(kind, files):
    """`files` are pairs of a name and bytes, or a dict of them."""
    files, out = files.items() if isinstance(files, dict) else files, io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files:
                archive.writestr(name, data)
        return out.getvalue()
    compression = kind.removeprefix("tar").removeprefix(".").replace("zst", "")
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return pyarrow.compress(out.getvalue(), "zstd", asbytes=True) if kind == "tar.zst" else out.getvalue()


def write_archive(path, files):
    path.write_bytes(archive_bytes(path.name.partition(".")[2], files))
    return path
