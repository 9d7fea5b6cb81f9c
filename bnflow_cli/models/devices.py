"""The device that a model runs on."""

import re
from typing import TYPE_CHECKING

from bnflow_cli.errors import InputError
from bnflow_cli.options import spell

if TYPE_CHECKING:
    import torch


def check_device_name(name: str) -> None:
    """Refuse a name that is no device's, without waiting for torch to load."""
    if not re.fullmatch(r"cpu|cuda(:\d{1,2})?", name):
        raise InputError(f"{spell('device')}: expected cpu, cuda or cuda:N, not {name!r}.")


def find_device(name: str) -> "torch.device":
    """Return the device of this name, and refuse one that this machine lacks."""
    import torch

    check_device_name(str(name))
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if not torch.cuda.is_available():
        cause = "no GPU was found" if torch.version.cuda else f"torch {torch.__version__} is built without CUDA"
        raise InputError(f"{spell('device', name)}: {cause}. Use {spell('device', 'cpu')}.")
    if (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"{spell('device', name)}: the GPUs here are numbered 0 to {torch.cuda.device_count() - 1}.")
    if device.index is not None:
        torch.cuda.set_device(device)  # Triton launches on the current device
    return device
