"""Where loops start: after a break, a look and a resume, and in a forked child."""

import os
import pickle
import signal
from itertools import islice

import pytest

import wdsaudio
from tests.loading.data import keys_of


@pytest.fixture
def make(packed):
    return lambda **options: wdsaudio.Loader(packed(64), 8, **{"num_workers": 0, "seconds": 0.01} | options)


@pytest.fixture
def epochs(make):
    loader = make()
    return [keys_of(loader) for _ in range(4)]


def look(loader):
    return next(iter(loader))["key"]


def resumed(make, epoch, step):
    saved, loader = make(), make()
    saved.seek(epoch, step)
    loader.load_state_dict(saved.state_dict())
    return loader


def test_the_loop_after_a_break_is_the_next_epoch(make, epochs, caplog):
    loader, fixed = make(), make(shuffle=False)
    assert [keys_of(islice(loader, 3)) for _ in range(4)] == [epoch[:24] for epoch in epochs]
    loader.set_epoch(3)
    assert keys_of(loader) == epochs[3]
    assert keys_of(islice(fixed, 3)) == keys_of(islice(fixed, 3)) and fixed.epoch == 0
    assert not caplog.text


@pytest.mark.parametrize("looks", [1, 3])
def test_looks_move_nothing(make, epochs, looks):
    loader = make()
    for epoch in epochs[:2]:
        assert [look(loader) for _ in range(looks)] == [epoch[:8]] * looks
        assert keys_of(islice(loader, 2)) == epoch[:16]
    look(loader)
    assert keys_of(islice(loader.endless(), 8)) == epochs[2]


@pytest.mark.parametrize("step", [None, 5])
def test_training_on_looks_alone_gets_new_batches(make, step):
    loader = make() if step is None else resumed(make, 1, step)
    assert len({tuple(look(loader)) for _ in range(13)}) == 10


@pytest.mark.parametrize("names_epoch", [False, True])
@pytest.mark.parametrize("step", [0, 5, 7])
def test_a_look_keeps_a_loaded_position(make, epochs, caplog, names_epoch, step):
    loader = resumed(make, 1, step)
    assert look(loader) == look(loader) == epochs[1][8 * step :][:8]
    if names_epoch:
        loader.set_epoch(1)
    assert keys_of(loader) == epochs[1][8 * step :] and keys_of(loader) == epochs[2] and not caplog.text


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("step", [0, 5, 8])
def test_a_loop_from_epoch_0_after_a_resume_is_told_the_cure(make, epochs, looks, step):
    loader = resumed(make, 2, step)
    if looks and step < 8:
        look(loader)
    with pytest.raises(wdsaudio.StateError, match=r"range\(loader.epoch, n\).*seek\(0\)"):
        loader.set_epoch(0)
    loader.set_epoch(2)
    assert keys_of(loader) == epochs[2][8 * step :]
    loader.load_state_dict(loader.state_dict())
    loader.seek(0)
    loader.set_epoch(0)
    assert keys_of(loader) == epochs[0]


@pytest.mark.parametrize("name", ["weights", "batch_size", "seconds", "sample_rate", "dataset"])
def test_an_argument_cannot_be_assigned(make, name):
    loader = make()
    with pytest.raises(wdsaudio.SettingsError, match=f"{name} is fixed"):
        setattr(loader, name, 1)
    loader.note = "A framework's own attribute."


# Python warns of a fork wherever some thread is running.
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_cannot_go_on_with_an_iterator_but_can_start_one(make, epochs):
    loader = make(num_workers=2)
    batches = iter(loader)
    head = keys_of(islice(batches, 2))
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            with pytest.raises(wdsaudio.StateError, match="before a fork"):
                next(batches)
            os._exit(int(keys_of(loader) != epochs[1]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert head + keys_of(batches) == epochs[0]


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"rank": 0, "world_size": 10**9}, "1,048,576"),
        ({"virtual_ranks": 10**9}, "1,048,576"),
        ({"step_multiple": 10**12}, "65,536"),
        ({"virtual_ranks": 10**6, "step_multiple": 10**4}, "16,777,216"),
        ({"num_samples": 10**12, "shuffle_buffer": 10**11}, "250,000,000"),
        ({"num_samples": 10**12, "batch_size": 10**11}, "16,777,216"),
    ],
)
def test_sizes_past_a_limit_are_refused_at_once(packed, options, limit):
    with pytest.raises(wdsaudio.SettingsError, match=f"at most {limit}"):
        wdsaudio.Loader(packed(64), **{"batch_size": 8} | options)


@pytest.mark.parametrize(
    "damage",
    [
        {"history": [[1, 1, 8, 1, 10**18]]},
        {"history": [[2, 1, 8, 1, 10**18], [1, 1, 8, 1, 1]]},
        {"history": [[10**9, 1, 8, 1, 1]]},
        {"history": [[1, 1, 8, 10**12, 1]]},
        {"epoch": 10**30},
    ],
)
def test_a_state_past_a_limit_is_refused_also_by_a_loader_that_has_run(make, epochs, damage):
    loader = make()
    look(loader)
    with pytest.raises(wdsaudio.StateError):
        loader.load_state_dict(loader.state_dict() | damage)
    assert keys_of(loader) == epochs[0]


@pytest.mark.parametrize("step", [1, 4])
def test_a_look_inside_a_loop_is_an_error_that_names_peek(make, step):
    loader = make()
    with pytest.raises(wdsaudio.StateError, match=r"peek\(\)"):
        for _ in loader:
            if loader.step == step:
                look(loader)


def test_one_batch_of_endless_is_a_look_too_but_endless_loops_go_on(make, epochs):
    loader = make()
    next(loader.endless())
    assert keys_of(loader) == epochs[0]
    assert keys_of(next(loader.endless()) for _ in range(8)) == epochs[1]


def test_a_copy_made_inside_a_loop_goes_on_from_there(make, epochs):
    loader = make()
    copies = [pickle.dumps(loader) for _ in loader]
    assert keys_of(pickle.loads(copies[4])) == epochs[0][40:]
