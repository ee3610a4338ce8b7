"""Pinning batches and moving them to a device."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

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


def pinning_device(device: torch.device | None) -> torch.device:
    """The GPU that pinned memory is for. Call it in the training thread, whose current GPU is the default."""
    named = device is not None and device.type == "cuda" and device.index is not None
    return device if device and named else torch.device("cuda", torch.cuda.current_device())


def bind_thread(device: torch.device) -> None:
    """A new thread starts on GPU 0, where pinning would leave every rank's context of several hundred MB."""
    torch.cuda.set_device(device)


def map_tensors(
    change: Callable[[torch.Tensor], Any], value: Any, other: Callable[[Any], Any] = lambda value: value
) -> Any:
    """A copy with each tensor changed, in containers of the same types. `other` gets what is neither."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, str | bytes | bytearray | range | int | float | None):
        return value
    inside = partial(map_tensors, change, other=other)
    if isinstance(value, PackedSequence):  # Its batch sizes must stay on the CPU.
        data, sizes, *orders = value
        return type(value)(change(data), sizes, *map(inside, orders))
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Mapping):
        clone = copy.copy(value)
        for field in dataclasses.fields(value):  # Frozen ones too, and without a second __post_init__.
            object.__setattr__(clone, field.name, inside(getattr(value, field.name, None)))
        return clone
    if isinstance(value, MutableMapping | MutableSequence):
        changed: Any = copy.copy(value)  # Keeps what else the container holds, such as a default factory.
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            changed[key] = inside(item)
        return changed
    if isinstance(value, Mapping):
        return _rebuilt(value, {key: inside(item) for key, item in value.items()})
    if isinstance(value, Sequence):
        items = list(map(inside, value))
        return value._make(items) if hasattr(value, "_make") else _rebuilt(value, items)
    return other(value)


def _rebuilt(container: Any, items: Any) -> Any:
    try:
        return type(container)(items)
    except TypeError:
        return items


def pinned_batch(batch: Any) -> Any:
    """As torch's DataLoader does it: a type with a `pin_memory` method pins itself."""
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    return map_tensors(torch.Tensor.pin_memory, batch, lambda value: _by_own_method(value, "pin_memory"))


def pinned(built: Built) -> Built:
    return built._replace(output=pinned_batch(built.output))


def side_stream(device: torch.device | None) -> "torch.cuda.Stream | None":
    """The stream that copies to a GPU. torch keeps a pool of memory for each, so a loader takes only one."""
    return torch.cuda.Stream(pinning_device(device)) if device and device.type == "cuda" else None


def moved(
    batches: Iterator[Built], device: torch.device, side: "torch.cuda.Stream | None"
) -> Iterator[Built]:
    if side is not None:
        return _copied_ahead(batches, side.device, side)
    move = partial(_moved, lambda tensor: tensor.to(device), other=partial(_moved_by_itself, device))
    return (built._replace(output=move(built.output)) for built in batches)


def _moved(move: Callable[[torch.Tensor], torch.Tensor], batch: Any, **other: Any) -> Any:
    """Moved lengths carry their values along, or a transform would wait for the GPU to read them back."""
    copied = map_tensors(move, batch, **other)
    for name, lengths in batch.items() if isinstance(batch, dict) else ():
        if (
            str(name).endswith("lengths")
            and isinstance(lengths, torch.Tensor)
            and copied[name] is not lengths
        ):
            copied[name].host_values = lengths.reshape(-1).tolist()
    return copied


def _moved_by_itself(device: torch.device, value: Any) -> Any:
    return _by_own_method(value, "to", device)


def _by_own_method(value: Any, name: str, *arguments: Any) -> Any:
    method = getattr(value, name, None)
    result = method(*arguments) if callable(method) else None
    return value if result is None else result


def _copied_ahead(
    batches: Iterator[Built], device: torch.device, side: "torch.cuda.Stream"
) -> Iterator[Built]:
    """Copy the next batch on a side stream while the GPU works on this one."""

    def start(built: Built) -> tuple[Built, torch.cuda.Event]:
        with torch.cuda.stream(side):
            batch = _moved(lambda tensor: tensor.to(device, non_blocking=True), built.output)
        return built._replace(output=batch), side.record_event()

    def finish(built: Built, copied: torch.cuda.Event) -> Built:
        main = torch.cuda.current_stream(device)
        main.wait_event(copied)

        def claim(tensor: torch.Tensor) -> torch.Tensor:
            # Else the allocator could hand this memory to the next copy while the step still reads it.
            tensor.record_stream(main)
            return tensor

        # Other types move on the main stream, since their tensors cannot be found to be claimed.
        return built._replace(output=map_tensors(claim, built.output, partial(_moved_by_itself, device)))

    previous = None
    for current in map(start, batches):
        if previous:
            yield finish(*previous)
        previous = current
    if previous:
        yield finish(*previous)
