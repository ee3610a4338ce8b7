"""Run a function in a process of its own, so that no contender inherits another's threads or heap."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

ENVIRONMENT = {
    # Loaders work in parallel by clip; math libraries' own threads would only fight them for the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Of the peers, only LitData has code that calls out.
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "ENABLE_STATUS_REPORT": "0",
}


def own_process() -> ProcessPoolExecutor:
    """A process that keeps its imports from one call to the next, and is idle between them."""
    os.environ.update(ENVIRONMENT)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])  # saves seconds a process
    return ProcessPoolExecutor(1, context)


def in_own_process(function: Callable[..., T], *arguments: Any) -> T:
    with own_process() as process:
        return process.submit(function, *arguments).result()
