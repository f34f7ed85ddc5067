"""What can run a model here."""

import itertools
from dataclasses import dataclass

from ._errors import NotFoundError
from ._native import call, text_of
from ._structs import dnk_device_info


@dataclass(frozen=True)
class Device:
    kind: str
    """A value for Model's `device`."""
    available: bool
    description: str
    """What would run or, if the device is not available, why not."""
    variants: tuple[str, ...]
    """Values for Model's `variant`, best first."""


def devices() -> list[Device]:
    """Every kind of device, available or not."""
    found = []
    for index in itertools.count():
        info = dnk_device_info()
        try:
            call("dnk_device_describe", index, info)
        except NotFoundError:
            break
        variants = tuple(filter(None, text_of(info.variants).split(",")))
        found.append(Device(text_of(info.kind), info.available, text_of(info.description), variants))
    return found
