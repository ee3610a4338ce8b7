import pyarrow.parquet

import wdsaudio
from tests.crashes.operations import Operation
from tests.packing.helpers import encoded, make_set
from tests.storage.archives import write_archive


def sources(out, source):
    make_set(source, 3, name="old.txt", start=50)
    make_set(source, 4)
    (source / "clips/2.wav").write_bytes(b"not audio")


def old(shard_clips):
    def prepare(out, source):
        sources(out, source)
        wdsaudio.pack(source / "old.txt", out, shard_clips=shard_clips)

    return prepare


def annotated(out, source):
    old(3)(out, source)
    for score in 1, 2:  # The second leaves the first one's file unused.
        wdsaudio.annotate(out, [{"key": "clips/50", "score": score}])


def pack(**options):
    return lambda out, source: wdsaudio.pack(
        source / "list.txt", out, shard_clips=2, on_error="skip", num_workers=1, **options
    )


def parts(out, source):
    sources(out, source)
    for number in range(2):
        pack(part=(number, 2))(out, source)


def merged(out, source):
    parts(out, source)
    wdsaudio.merge(out)


def tars(out, source):
    sources(out, source)
    wdsaudio.pack(source / "old.txt", source / "tars", shard_clips=1)


def index(numbers, **options):
    return lambda out, source: wdsaudio.index(f"{source}/tars/shard-00000{{{numbers}}}.tar", out, **options)


def indexed(out, source):
    tars(out, source)
    index("0..2")(out, source)
    wdsaudio.annotate(out, [{"key": key, "score": 1} for key in ("clips/50", "clips/51", "clips/52")])


def published_corpora(out, source):
    clips = {f"{number}.wav": encoded(number) for number in range(4)}
    write_archive(
        source / "x.tar.gz", {"list.txt": "".join(f"{name}|dog\n" for name in clips).encode(), **clips}
    )
    rows = [{"audio": {"bytes": data, "path": name}} for name, data in clips.items()]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), source / "x.parquet", row_group_size=1)


def pack_from(name):
    options = {"shard_clips": 2, "scratch_size": "15kB", "num_workers": 1}
    return lambda out, source: wdsaudio.pack(f"{source}/{name}", out, **options)


OPERATIONS = [
    Operation("pack from an archive", published_corpora, pack_from("x.tar.gz/list.txt")),
    Operation("pack from Parquet", published_corpora, pack_from("x.parquet")),
    Operation("pack", sources, pack()),
    Operation("part", sources, pack(part=(0, 2))),
    Operation("append", annotated, pack(append=True)),
    Operation("overwrite by more shards", old(3), pack(overwrite=True)),
    Operation("overwrite by fewer shards", old(1), pack(overwrite=True)),
    Operation("overwrite of parts", merged, pack(overwrite=True)),
    Operation("merge", parts, lambda out, source: wdsaudio.merge(out)),
    Operation("index", tars, index("1..2")),
    Operation("index again", indexed, index("1..2", overwrite=True)),
]
