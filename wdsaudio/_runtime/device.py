"""Pinning batches and moving them to a device."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .._base.errors import SettingsError
from .._batch.builder import Built


def checked_device(device: Any, pin_memory: bool | None) -> tuple[torch.device | None, bool]:
    """The device, and whether to pin: by default only for CUDA, and never without it."""
    try:
        target = None if device is None else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise SettingsError(f"device={device!r} is not a torch device: {error}") from None
    on_cuda = target is not None and target.type == "cuda"
    if (on_cuda or pin_memory) and not torch.cuda.is_available():
        if on_cuda:
            raise SettingsError(f"device={device!r} needs CUDA, which is not available. Leave device out.")
        return target, False
    return target, on_cuda if pin_memory is None else pin_memory


def map_tensors(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, Mapping):
        changed = {key: map_tensors(change, item) for key, item in value.items()}
        return changed if type(value) is dict else type(value)(changed)  # type: ignore[call-arg]
    if isinstance(value, list | tuple):
        items = [map_tensors(change, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    return value


def pinned(batches: Iterator[Built]) -> Iterator[Built]:
    for built in batches:
        yield built._replace(batch=map_tensors(torch.Tensor.pin_memory, built.batch))


def moved(batches: Iterator[Built], device: torch.device) -> Iterator[Built]:
    if device.type == "cuda":
        return _copied_ahead(batches, device)
    return (
        built._replace(batch=map_tensors(lambda tensor: tensor.to(device), built.batch)) for built in batches
    )


def _copied_ahead(batches: Iterator[Built], device: torch.device) -> Iterator[Built]:
    """Copy the next batch on a side stream while the GPU works on this one."""
    side = torch.cuda.Stream(device)

    def start(built: Built) -> tuple[Built, torch.cuda.Event]:
        with torch.cuda.stream(side):
            batch = map_tensors(lambda tensor: tensor.to(device, non_blocking=True), built.batch)
        return built._replace(batch=batch), side.record_event()

    def finish(built: Built, copied: torch.cuda.Event) -> Built:
        main = torch.cuda.current_stream(device)
        main.wait_event(copied)
        # Else the allocator could hand this memory to the next copy while the step still reads it.
        map_tensors(lambda tensor: tensor.record_stream(main), built.batch)
        return built

    previous = None
    for current in map(start, batches):
        if previous:
            yield finish(*previous)
        previous = current
    if previous:
        yield finish(*previous)
