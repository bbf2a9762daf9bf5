"""Reading checkpoints without running anything that they hold."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchsys.errors import UsageError

if TYPE_CHECKING:
    from torch import nn

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def load_weights(network: "nn.Module", path: str | Path) -> dict[str, Any]:
    """Load a `torch.save` or `.safetensors` file. Returns what else it holds, such as `epoch`."""
    import torch

    if not Path(path).is_file():
        raise UsageError(f"the checkpoint {path} does not exist")
    try:
        if Path(path).suffix == ".safetensors":
            from safetensors.torch import load_file

            saved: Any = load_file(path)
        else:
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:  # torch's own message suggests turning the protection off
        raise UsageError(
            f"the checkpoint {path} is damaged, or holds objects that loading would have to run: "
            "save the state_dict() alone"
        ) from None
    except Exception as error:
        raise UsageError(f"cannot read the checkpoint {path}: {error!r}") from None
    if not isinstance(saved, Mapping):
        raise UsageError(f"the checkpoint {path} holds a {type(saved).__name__}, not a state_dict")
    key = next((key for key in _WRAPPERS if isinstance(saved.get(key), Mapping)), None)
    weights = dict(saved[key] if key else saved)
    if not any(name.startswith("module.") for name in network.state_dict()):  # DataParallel's
        torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(weights, "module.")
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = " ".join(str(error).split()[5:])
        raise UsageError(f"the checkpoint {path} does not fit the model: {detail}") from None
    return {name: value for name, value in saved.items() if name != key} if key else {}
