import asyncio
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.storage.proxy import FAULTS
from tests.storage.support import DATA, wait_until
from wdsaudio import NotFoundError, StorageError
from wdsaudio._storage import Cancellation, cancelled_by, open_store, remote, split
from wdsaudio._storage.objects import PART_SIZE

# A flipped bit is for the index's checksums to find.
VISIBLE = [fault for fault in FAULTS if fault != "flip"]


@pytest.mark.parametrize("span", [(), (1000, 200_000)])
def test_each_passing_fault_is_retried(site, span):
    site.put("a", DATA)
    for fault in [*VISIBLE, "silence", "drop", "408", "500", "502", "504"]:
        store = site.open(stall_timeout=0.3)
        site.proxy.set(script=[fault, fault] if fault == "html" else [fault])
        assert store.read("a", *span) == DATA[slice(*span or [None])], fault
        assert store.retries >= 1, fault


def test_many_threads_get_right_bytes_through_mixed_faults(site):
    site.put("a", DATA)
    store, draw = site.open(stall_timeout=2), random.Random(1)
    spans = [sorted(draw.choices(range(len(DATA)), k=2)) for _ in range(100)]
    site.proxy.set(failure_rate=0.2, faults=VISIBLE)
    with ThreadPoolExecutor(32) as pool:
        parts = list(pool.map(lambda span: store.read("a", *span, size=len(DATA)), spans))
    assert parts == [DATA[start:stop] for start, stop in spans]
    assert store.retries > 5


@pytest.mark.parametrize(("fault", "cause"), [("503", "503"), ("html", "web page"), ("short", "cut short")])
def test_an_outage_ends_at_the_deadline_with_its_cause(site, fault, cause):
    site.put("a", DATA)
    store = site.open(retry_deadline=0.1)
    site.proxy.set(failure_rate=1, faults=[fault])
    for call in store.read, store.exists, lambda name: store.read(name, 0, 999, size=len(DATA)):
        with pytest.raises(StorageError, match=f"{site.url}/a .*{cause}.*retry_deadline"):
            call("a")


def test_a_long_outage_is_logged_once(website, caplog, monkeypatch):
    monkeypatch.setattr(remote, "_WARN_AFTER", 0)
    website.put("a", DATA)
    website.proxy.set(script=["503"] * 4)
    assert website.open().read("a") == DATA
    assert [record.name for record in caplog.records if "503" in record.message] == ["wdsaudio"]


def test_an_error_page_is_no_empty_folder(bucket):
    bucket.put("a", b"x")
    bucket.proxy.set(script=["html"] * 4)
    assert bucket.open().names() == ["a"]


def test_a_page_that_was_asked_for_is_returned(website):
    website.put("report.html", b"<!DOCTYPE html>")
    assert website.open().read("report.html") == b"<!DOCTYPE html>"


def test_a_web_server_that_ignores_range_gives_right_bytes_and_one_warning(website, caplog):
    data = DATA * 8
    website.put("a", data)
    website.proxy.set(ignore_range=True)
    store = website.open()
    for start in range(0, len(data) + 400_000, 200_000):
        assert store.read("a", start, start + 1_100_000, size=len(data)) == data[start : start + 1_100_000]
    assert ["ignores Range" in message for message in caplog.messages] == [True]


def test_a_bucket_that_ignores_range_is_an_error(website):
    website.put("a", DATA)
    website.proxy.set(ignore_range=True)
    options = {"endpoint": website.proxy.endpoint, "anon": True, "retry_deadline": 0.1}
    with pytest.raises(StorageError, match="in place of a range"):
        open_store(f"s3://{split(website.url)[1]}", options).read("a", 5, 99)


def test_a_slow_body_that_moves_is_no_stall(website):
    website.put("a", DATA)
    website.proxy.set(bandwidth=len(DATA) / 2.5)
    store = website.open(stall_timeout=1)
    assert store.read("a", 0, len(DATA)) == DATA
    assert store.retries == 0


@pytest.mark.parametrize(
    ("status", "kind", "cause"),
    [
        ("403", StorageError, "credentials"),
        ("401", StorageError, "credentials"),
        ("404", NotFoundError, "exist"),
    ],
)
def test_a_refusal_is_not_retried(site, status, kind, cause):
    site.proxy.set(script=[status])
    with pytest.raises(kind, match=f"{site.url}/a.*{cause}"):
        site.open().read("a", 0, 9)
    assert len(site.proxy.traffic()) == 1


def test_a_bucket_in_another_region_says_so(bucket):
    bucket.proxy.set(script=["301"])
    with pytest.raises(StorageError, match="AWS_REGION"):
        bucket.open().read("a")


def test_a_replaced_object_fails_at_once(site):
    site.put("a", DATA)
    store = site.open()
    store.read("a", 0, 9)
    site.put("a", DATA[::-1])
    with pytest.raises(StorageError, match=f"{site.url}/a changed.*replaced"):
        store.read("a", 9, 99)
    assert store.read("a") == DATA[::-1]
    assert store.retries == 0


@pytest.mark.parametrize("start", [0, 500])
def test_an_object_of_another_size_fails_at_once(site, start):
    site.put("a", DATA[:100])
    with pytest.raises(StorageError, match="has 100 bytes, not 1,000"):
        site.open().read("a", start, start + 9, size=1000)


def test_a_read_is_one_request_for_just_its_bytes(site):
    site.put("a", DATA)
    site.open().read("a", 10, 5010, size=len(DATA))
    assert site.proxy.counts() == {"a": (1, 5000)}


def test_a_read_waits_out_a_restart(web, website):
    website.put("a", DATA)
    store = open_store(website.url.replace(website.proxy.endpoint, web.endpoint))
    store.read("a", 0, 9)
    web.stop()
    with ThreadPoolExecutor(1) as pool:
        try:
            reading = pool.submit(store.read, "a", 9, 99)
            wait_until(lambda: store.retries)
        finally:
            web.start()
        assert reading.result() == DATA[9:99]


@pytest.mark.parametrize("fault", ["stall", "silence", "503"])
def test_cancelling_ends_requests_and_pauses(site, fault):
    site.put("a", DATA)
    store, event = site.open(stall_timeout=600, retry_deadline=600), Cancellation()
    store.size("a")
    site.proxy.set(failure_rate=1, faults=[fault])

    def read():
        with cancelled_by(event):
            store.read("a", 0, 999)

    before = set(threading.enumerate())
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        wait_until(lambda: any(request.fault for request in site.proxy.traffic()))
        event.set()
        with pytest.raises(StorageError, match="cancelled"):
            reading.result(60)
    assert set(threading.enumerate()) <= before


def test_reads_work_inside_a_running_event_loop(site):
    site.put("a", DATA)

    async def cell():
        data = site.open().read("a")
        await asyncio.sleep(0)
        return data

    assert asyncio.run(cell()) == DATA


def test_a_web_server_cannot_be_written(website):
    with pytest.raises(StorageError, match="only be read"):
        website.open().write("a", b"x")


LARGE = DATA * (2 * PART_SIZE // len(DATA) + 1)


def unfinished_uploads(s3, bucket):
    uploads = s3.client.list_multipart_uploads(Bucket=s3.bucket).get("Uploads", [])
    return [upload for upload in uploads if upload["Key"].split("/")[0] in bucket.url]


@pytest.mark.parametrize("step", ["?uploads", "partNumber=2", "POST", "/small"])
def test_each_step_of_a_write_is_retried(bucket, step):
    name, data = ("small", DATA) if step == "/small" else ("large", LARGE)
    script = ["503", "drop", "429", "html", "reset"]
    # The first POST starts the upload and the second completes it.
    bucket.proxy.set(match=step, script=[None, "reset", "html"] if step == "POST" else script)
    store = bucket.open()
    store.write(name, data)
    assert any(request.fault == "reset" for request in bucket.proxy.traffic())
    bucket.proxy.set()
    assert store.read(name) == data


@pytest.mark.parametrize("part", [1, 3])
def test_a_refused_upload_is_aborted(s3, bucket, part):
    bucket.proxy.set(match=f"partNumber={part}", script=["403"])
    with pytest.raises(StorageError, match=r"Cannot write .*403"):
        bucket.open().write("large", LARGE)
    assert bucket.open().names() == []
    assert unfinished_uploads(s3, bucket) == []


def test_an_upload_holds_few_parts_in_memory(bucket):
    store = bucket.open()
    store.write("warm", b"")
    tracemalloc.start()
    try:
        with store.writer("huge") as writer:
            while writer.tell() < 10 * PART_SIZE:
                writer.write(DATA)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * PART_SIZE < store.size("huge")
