"""Runs a function in a forked child, and stops it at a chosen operation on a folder's files."""

import errno
import itertools
import os
import signal
import sys
import traceback
import warnings

import wdsaudio

_NEEDS_SPACE = ("open", "fsync", "os.link", "os.mkdir", "os.rename")
_CHANGES = (*_NEEDS_SPACE, "os.remove", "os.rmdir", "os.truncate")
_NEVER_REACHED, _STOPPED, _FAILED = 0, 10, 11


def stopped(run, folder, point, how):
    """Whether `run` came to its file operation number `point`, counted from 0.

    There "kill" ends the process at once. With "full disk", that and every later operation that needs
    space fail, and `run` must either raise a StorageError that says so, or succeed.
    """
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of forking with threads.
        child = os.fork()
    if child == 0:
        status = _FAILED
        try:
            signal.alarm(60)
            status = _run_until(run, str(folder), point, how)
        except BaseException:
            traceback.print_exc(file=sys.__stderr__)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (_NEVER_REACHED, -signal.SIGKILL if how == "kill" else _STOPPED), f"at operation {point}"
    return status != _NEVER_REACHED


def _run_until(run, folder, point, how):
    counter = itertools.count()

    def watch(event, arguments):
        if event not in (_CHANGES if how == "kill" else _NEEDS_SPACE):
            return
        if not str(arguments[0]).startswith(folder):
            return
        if event == "open" and not arguments[2] & os.O_CREAT:
            return
        if event == "os.mkdir" and os.path.isdir(arguments[0]):
            return
        if next(counter) >= point:
            if how == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    # The end of each file's writing. The sync itself is left out: no power is cut, and it is slow.
    os.fsync = lambda descriptor: watch("fsync", [folder])
    sys.addaudithook(watch)
    try:
        run()
    except wdsaudio.StorageError as error:
        assert "No space left" in str(error)
    return _STOPPED if next(counter) > point else _NEVER_REACHED
