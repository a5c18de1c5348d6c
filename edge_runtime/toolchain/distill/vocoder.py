"""A Piper voice with a narrower vocoder, taught to turn the same latent frames into the same sound."""

import random
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

from edge_runtime.errors import ModelError
from edge_runtime.store.artifact import Artifact
from edge_runtime.toolchain.distill.training import DEVICE, Step
from edge_runtime.voice.piper import GRAPHS, PiperVoice

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_SEGMENT_FRAMES = 32
_FFT_SIZES = (256, 1024, 2048)
_WAVEFORM_WEIGHT = 10  # teacher and student share their phases, so the waveforms can be compared directly


class _Vocoder(nn.Module):
    """Runs the vocoder's ONNX graph in torch. A stage is the channels between two upsamplings."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        self._graph, self.output = graph, graph.output[0].name
        self._constants = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        self.axes: dict[str, list[int | None]] = {}  # by weight: the stage that each axis belongs to
        stages: dict[str, int] = {}
        self.features: dict[str, int] = {}  # the inputs of convolutions, with their stage
        last = [node for node in graph.node if node.op_type in _CONVOLUTIONS][-1]
        for node in graph.node:
            into = next((stages[name] for name in node.input if name in stages), None)
            out = (into or 0) + (node.op_type == "ConvTranspose")
            if node.op_type in _CONVOLUTIONS:
                self.features |= {} if into is None else {node.input[0]: into}
                axes = [None if node is last else out, into]
                self.axes |= dict(
                    zip(node.input[1:], (axes if node.op_type == "Conv" else axes[::-1], axes[:1]), strict=False)
                )
            if into is not None or node.op_type in _CONVOLUTIONS:
                stages[node.output[0]] = out
        self.keep_channels({})

    def keep_channels(self, channels: dict[int, list[int]]) -> None:
        self.channels, self.weights = channels, nn.ParameterList()
        for name, axes in self.axes.items():
            weight = self._constants[name]
            for axis, stage in enumerate(axes):
                weight = weight.index_select(axis, torch.tensor(channels[stage])) if stage in channels else weight
            self.weights.append(nn.Parameter(weight.clone().to(DEVICE)))

    def forward(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """Every value in the graph."""
        values = self._constants | dict(zip(self.axes, self.weights, strict=True))
        values |= {tensor.name: value for tensor, value in zip(self._graph.input, inputs, strict=True)}
        for node in self._graph.node:
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            values[node.output[0]] = _apply(node.op_type, [values[name] for name in node.input], attributes)
        return values


def _apply(kind: str, inputs: list[Tensor], attributes: dict[str, Any]) -> Tensor:
    if kind in _CONVOLUTIONS:
        convolve: Any = functional.conv1d if kind == "Conv" else functional.conv_transpose1d
        geometry = {
            "stride": attributes["strides"],
            "padding": attributes["pads"][0],
            "dilation": attributes["dilations"],
        }
        return torch.as_tensor(convolve(*inputs, **geometry))
    match kind:
        case "Constant":
            return torch.tensor(numpy_helper.to_array(attributes["value"]))
        case "LeakyRelu":
            return functional.leaky_relu(inputs[0], attributes["alpha"])
        case "Add" | "Div" | "Tanh":
            return torch.as_tensor(getattr(torch, kind.lower())(*inputs))
        case "Unsqueeze" | "Identity":
            return inputs[0]
    raise ModelError(f"the vocoder uses the operator {kind}, which cannot be trained")


def _log_spectrum(samples: Tensor, size: int) -> Tensor:
    window = torch.hann_window(size, device=DEVICE)
    return (torch.stft(samples, size, size // 4, window=window, return_complex=True).abs() + 1e-3).log()


class VocoderStudent:
    def __init__(self, teacher: Artifact, voice: PiperVoice, lines: Sequence[str], batch_size: int) -> None:
        graph = onnx.load(teacher.folder / GRAPHS[-1]).graph
        self._teacher, self._student = _Vocoder(graph).requires_grad_(False), _Vocoder(graph)
        self.module: nn.Module = self._student
        spoken = (voice.vocoder_inputs(voice.inputs(line)) for line in lines)
        self._spoken, self._batch_size = [x for x in spoken if x[0].shape[-1] > _SEGMENT_FRAMES], batch_size
        if not self._spoken:
            raise ModelError("the text is too short to teach a voice")

    def loss(self, step: Step, generator: random.Random) -> Tensor:
        segments = []
        for latent, *speaker in generator.choices(self._spoken, k=self._batch_size):
            first = generator.randrange(latent.shape[-1] - _SEGMENT_FRAMES)
            segments.append([latent[..., first : first + _SEGMENT_FRAMES], *speaker])
        inputs = [torch.tensor(np.concatenate(column), device=DEVICE) for column in zip(*segments, strict=True)]
        ours, theirs = self._student(inputs), self._teacher(inputs)
        made, wanted = (values[self._student.output].flatten(1) for values in (ours, theirs))
        # The kept channels should also carry what they did in the teacher; this gives every layer a near target.
        feature_errors = []
        for name, stage in self._student.features.items():
            target = theirs[name][:, self._student.channels.get(stage, slice(None))]
            feature_errors.append(functional.mse_loss(ours[name], target) / (target.square().mean() + 1e-8))
        spectral = sum(functional.l1_loss(_log_spectrum(made, n), _log_spectrum(wanted, n)) for n in _FFT_SIZES)
        waveform = _WAVEFORM_WEIGHT * functional.l1_loss(made, wanted)
        return waveform + spectral / len(_FFT_SIZES) + sum(feature_errors)

    def prune(self, step: Step) -> None:
        """Keep the channels with the largest weights."""
        if step["do"] != "prune_channels":
            raise ModelError(f"the recipe has an unknown pruning step {step['do']!r}")
        sizes: dict[int, Any] = {}
        for axes, weight in zip(self._teacher.axes.values(), self._teacher.weights, strict=True):
            for axis, stage in enumerate(axes if weight.ndim > 1 else ()):
                if stage is not None:
                    norms = weight.transpose(0, axis).flatten(1).norm(dim=1)
                    sizes[stage] = sizes.get(stage, 0) + (norms / norms.mean() + 1e-6).log()
        kept = {stage: size.topk(max(1, round(step["keep"] * len(size)))).indices for stage, size in sizes.items()}
        self._student.keep_channels({stage: sorted(indices.tolist()) for stage, indices in kept.items()})

    def shape(self) -> dict[str, Any]:
        return {"channels": self._student.channels}

    def reshape(self, shape: dict[str, Any]) -> None:
        self._student.keep_channels(shape["channels"])

    def save(self, teacher: Path, out: Path) -> Path:
        """As a Piper voice like any other."""
        model, weights = onnx.load(teacher), dict(zip(self._student.axes, self._student.weights, strict=True))
        for tensor in model.graph.initializer:
            if tensor.name in weights:
                tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name].detach().cpu().numpy(), tensor.name))
        del model.graph.value_info[:]
        out.mkdir()
        onnx.save(model, out / teacher.name)
        shutil.copyfile(f"{teacher}.json", out / f"{teacher.name}.json")
        return out / teacher.name
