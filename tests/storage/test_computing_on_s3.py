"""`compute` and `save` on a bucket, which has no lock."""

from concurrent.futures import ThreadPoolExecutor

import wdsaudio
from tests.computing.models import OPTIONS, assert_encoded, encode
from tests.editing.data import assert_same_clips, key, make


def test_parts_and_another_writer_at_once_lose_nothing_and_tokens_come_in_runs(bucket, tmp_path):
    remote = {"storage_options": bucket.options}
    make(bucket.url, 24, shard_clips=8, **remote)
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit(wdsaudio.compute, bucket.url, encode, part=(n, 3), **OPTIONS, **remote)
            for n in range(3)
        ]
        wdsaudio.annotate(bucket.url, {key(0): {"mos": 4}}, **remote)
    assert any([job.result().finished for job in jobs])  # noqa: C419  # Every part must have succeeded.
    dataset = wdsaudio.Dataset(bucket.url, **remote)
    assert_encoded(dataset)
    assert dataset[0]["mos"] == 4

    bucket.proxy.traffic(clear=True)
    assert sum(len(b["units"]) for b in wdsaudio.Loader(dataset, 24, audio=False, columns=["units"])) == 24
    tars = [request.name for request in bucket.proxy.traffic() if request.name.endswith(".tar")]
    assert len(tars) == 3 and all(name.startswith("units-") for name in tars)

    windows = dataset.windows(0.03)[::5]
    for out in f"{bucket.url}-saved", tmp_path / "saved":
        windows.save(out, **remote)
        assert_same_clips(wdsaudio.Dataset(out, **remote), windows)
