import numpy as np

import wdsaudio
from tests.doc_examples import run_examples


def test_the_example_of_the_page_loads_from_a_bucket_and_fills_its_cache(s3, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    for name in ("access_key_id", "secret_access_key", "region"):
        monkeypatch.setenv(f"AWS_{name.upper()}", s3.options[name])
    clips = [{"id": f"{n}", "audio": np.full(8000, n, np.int16), "sample_rate": 8000} for n in range(16)]
    wdsaudio.pack(clips, "s3://audio/train", codec="wav")

    with run_examples("docs/storage.md")["loader"] as loader:
        assert loader.stats.clips == 16
    assert sum(path.stat().st_size for path in tmp_path.glob("audio-cache/**/*")) > 16 * 16000
