"""Takes a student through a recipe's steps, saving as it goes so that a stopped run carries on where it was."""

import math
import random
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from edge_runtime.errors import ModelError
from edge_runtime.toolchain.job import Tell

Step = dict[str, Any]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_STATE = "student.pt"
_SAVE_EVERY_S, _TELL_EVERY_S = 30, 10
_WARM_UP_SHARE = 0.05


class Student(Protocol):
    module: torch.nn.Module

    def prune(self, step: Step) -> None: ...

    def loss(self, step: Step, generator: random.Random) -> torch.Tensor: ...

    def shape(self) -> dict[str, Any]:
        """What pruning has decided so far."""
        ...

    def reshape(self, shape: dict[str, Any]) -> None: ...


def save_whole(value: Any, path: Path) -> None:
    torch.save(value, partial := path.with_suffix(".partial"))
    partial.replace(path)


def follow_recipe(student: Student, steps: Sequence[Step], effort: float, work: Path, tell: Tell) -> None:
    """A step with `updates` trains; any other prunes. `effort` multiplies the number of updates."""
    state: dict[str, Any] = {"step": 0, "update": 0, "optimiser": None}
    if (work / _STATE).exists():
        state = torch.load(work / _STATE, map_location=DEVICE, weights_only=True)
        student.reshape(state["shape"])
        student.module.load_state_dict(state["weights"])
        tell(f"resuming after {state['step']} of {len(steps)} steps and {state['update']} updates")

    def save(step: int, update: int, optimiser: torch.optim.Optimizer | None) -> None:
        state.update(step=step, update=update, optimiser=optimiser.state_dict() if optimiser else None)
        save_whole(state | {"shape": student.shape(), "weights": student.module.state_dict()}, work / _STATE)

    for number, step in list(enumerate(steps))[state["step"] :]:
        title = f"step {number + 1} of {len(steps)}, {step['do']}"
        if "updates" not in step:
            tell(title)
            student.prune(step)
        else:
            parameters = [parameter for parameter in student.module.parameters() if parameter.requires_grad]
            optimiser = torch.optim.Adam(parameters, step["rate"], betas=(0.9, 0.98), fused=True)
            if state["optimiser"]:
                optimiser.load_state_dict(state["optimiser"])
            updates, first = math.ceil(step["updates"] * effort), state["update"]
            started_s = saved_s = told_s = time.monotonic()
            for update in range(first, updates):
                torch.manual_seed(seed := number << 24 | update)  # so that a resumed run draws the same batches
                schedule = min((update + 1) / (_WARM_UP_SHARE * updates + 1), 1 - update / updates)
                optimiser.param_groups[0]["lr"] = step["rate"] * schedule
                loss = _update(student.loss(step, random.Random(seed)), parameters, optimiser)
                if (now_s := time.monotonic()) - told_s > _TELL_EVERY_S or update in (first, updates - 1):
                    left_s, told_s = (now_s - started_s) / (update + 1 - first) * (updates - update - 1), now_s
                    tell(f"{title}: update {update + 1} of {updates}, loss {loss:.3f}, {left_s:.0f} s left")
                if now_s - saved_s > _SAVE_EVERY_S:
                    save(number, update + 1, optimiser)
                    saved_s = now_s
        save(number + 1, 0, None)


def _update(loss: torch.Tensor, parameters: list[torch.nn.Parameter], optimiser: torch.optim.Optimizer) -> float:
    if not math.isfinite(value := loss.item()):
        raise ModelError("training diverged; lower the recipe's rate")
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    optimiser.step()
    return value
