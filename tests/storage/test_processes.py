"""Forks, Ctrl-C and interpreter exit, each in a fresh interpreter."""

import json

import pytest

from tests.storage.support import DATA, run_python

PRELUDE = """
import json, os, signal, sys, threading, time
from wdsaudio import StorageError
from wdsaudio._storage import open_store
options = json.loads(sys.argv[2]) if sys.argv[2:] else {}
store = open_store(sys.argv[1], options)

def read_in_child():
    if os.fork() == 0:
        signal.alarm(60)
        for attempt in store, open_store(sys.argv[1], options):
            try:
                print(len(attempt.read("a", 0, 9)))
            except StorageError as error:
                print(error)
            attempt.close()
        sys.exit()
    assert os.wait()[1] == 0
"""


@pytest.fixture
def on_web(website):
    """The arguments for PRELUDE."""
    website.put("a", DATA)
    return website.url, "{}"


@pytest.fixture
def in_bucket(website):
    website.put("a", DATA)
    endpoint, _, name = website.url.rpartition("/")
    return f"s3://{name}", json.dumps({"endpoint": endpoint, "key": "dummy", "secret": "dummy"})


@pytest.fixture(params=["on_web", "in_bucket"])
def place(request):
    return request.getfixturevalue(request.param)


def test_a_store_opened_but_not_used_works_after_a_fork(in_bucket):
    assert run_python(f"{PRELUDE}read_in_child()", *in_bucket) == "9\n9\n"


def test_a_local_store_works_after_a_fork(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    assert run_python(f"{PRELUDE}store.read('a', 0, 1); read_in_child()", tmp_path) == "9\n9\n"


def test_a_web_store_works_after_a_fork(on_web):
    code = f"{PRELUDE}store.read('a'); read_in_child(); print(len(store.read('a', 0, 5)), store.retries)"
    assert run_python(code, *on_web) == "9\n9\n5 0\n"


def test_a_fork_after_use_fails_with_the_cure_and_spares_the_parent(in_bucket):
    code = f"{PRELUDE}store.read('a'); read_in_child(); print(len(store.read('a')), store.retries)"
    *child, parent = run_python(code, *in_bucket).splitlines()
    assert ['"spawn"' in line and in_bucket[0] in line for line in child] == [True, True]
    assert parent == f"{len(DATA)} 0"


def test_a_fork_after_others_used_obstore_does_not_hang(in_bucket, website):
    code = f"""{PRELUDE}
import obstore
from wdsaudio._storage import runtime
runtime.PROBE_TIMEOUT = 0.5
obstore.store.HTTPStore("{website.url}", client_options={{"allow_http": True}}).get("a")
read_in_child()
"""
    assert run_python(code, *in_bucket).count("forked") == 2


def test_ctrl_c_ends_a_stalled_read(place, website):
    website.proxy.set(failure_rate=1, faults=["stall"])
    code = f"""{PRELUDE}
store = open_store(sys.argv[1], options | {{"stall_timeout": 600}})
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    store.read("a")
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(code, *place) == "interrupted\n"


@pytest.mark.parametrize("seed", range(3))
def test_exit_is_silent_with_requests_in_flight(place, website, seed):
    website.proxy.set(failure_rate=0.1, seed=seed)
    code = f"""{PRELUDE}
busy = threading.Semaphore(0)
def read():
    while True:
        store.read("a", 0, 99999)
        busy.release()
for _ in range(16):
    threading.Thread(target=read, daemon=True).start()
print(all(busy.acquire() for _ in range(20)))
"""
    assert run_python(code, *place) == "True\n"
