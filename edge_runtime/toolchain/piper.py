"""Cuts a published Piper voice into three graphs, so that the costly ones can run on a stretch of frames at a time.

    phonemes -> prior -> latent frames -> flow -> vocoder -> samples

The cuts are found by the graph's structure, since tensor names differ between exports.
"""

import json
import math
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edge_runtime.errors import ModelError
from edge_runtime.toolchain.rounding import block_scales, round_weight
from edge_runtime.voice.piper import GRAPHS

_MIN_NARROW_WEIGHTS = 10_000  # smaller layers are no part of the size, and feel rounding most


def convert_piper(source: Path, out: Path, bits: int | None) -> dict[str, Any]:
    try:
        config = json.loads(source.with_name(f"{source.name}.json").read_bytes())
        model = onnx.load(source, load_external_data=False)
    except (OSError, ValueError, DecodeError) as error:
        raise ModelError(f"a Piper voice is an .onnx file with its .onnx.json beside it: {error}") from error
    nodes = list(model.graph.node)
    try:
        latent, vocoder_input = _find_cuts(nodes)
    except (StopIteration, KeyError) as error:
        raise ModelError(f"{source.name} is not a VITS graph as Piper exports it") from error
    fixed = _dependants(nodes, {tensor.name for tensor in model.graph.input}, invert=True)
    samples = model.graph.output[0].name
    vocoder, vocoder_needs = _between(nodes, vocoder_input, samples, fixed)
    flow, flow_needs = _between(nodes, latent, vocoder_input, fixed)
    prior_outputs = list(dict.fromkeys([latent, *flow_needs, *vocoder_needs]))
    parts = [
        (_ancestors(nodes, set(prior_outputs)), list(model.graph.input), prior_outputs),
        (flow, [_floats(name) for name in (latent, *flow_needs)], [vocoder_input]),
        (vocoder, [_floats(name) for name in (vocoder_input, *vocoder_needs)], [samples]),
    ]
    for name, (part, inputs, outputs) in zip(GRAPHS, parts, strict=True):
        used = {value for node in part for value in node.input}
        weights = [tensor for tensor in model.graph.initializer if tensor.name in used]
        if bits:
            weights, restoring = _stored_narrow(weights, part, bits)
            part = restoring + part
        graph = helper.make_graph(part, name, inputs, [_floats(output) for output in outputs], weights)
        onnx.save(helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version), out / name)
    return {"config": config, "flow_context": _context_frames(flow), "vocoder_context": _context_frames(vocoder)}


def _stored_narrow(
    weights: list[TensorProto], nodes: list[NodeProto], bits: int
) -> tuple[list[TensorProto], list[NodeProto]]:
    """Convolution weights as integers, and the nodes that restore them at load: INT8 convolutions run far slower."""
    kernels = {node.input[1] for node in nodes if node.op_type in ("Conv", "ConvTranspose")}
    stored, restoring = [], []
    for tensor in weights:
        name, weight = tensor.name, numpy_helper.to_array(tensor)
        if name not in kernels or weight.size < _MIN_NARROW_WEIGHTS:
            stored.append(tensor)
            continue
        rows = weight.reshape(len(weight), -1)
        scales = block_scales(rows, bits, rows.shape[1])
        stored.append(numpy_helper.from_array(round_weight(rows, scales, bits).reshape(weight.shape), f"{name}.levels"))
        stored.append(numpy_helper.from_array(scales[..., None], f"{name}.scales"))
        restoring.append(helper.make_node("Cast", [f"{name}.levels"], [f"{name}.floats"], to=TensorProto.FLOAT))
        restoring.append(helper.make_node("Mul", [f"{name}.floats", f"{name}.scales"], [name]))
    return stored, restoring


def _floats(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)


def _find_cuts(nodes: list[NodeProto]) -> tuple[str, str]:
    """The latent is the mean plus the last noise drawn. The vocoder begins one wide convolution before upsampling."""
    noise = next(node for node in reversed(nodes) if node.op_type == "RandomNormalLike")
    noisy = _dependants(nodes, set(noise.output))
    latent = next(node for node in nodes if node.op_type == "Add" and node.output[0] in noisy).output[0]
    producers = {output: node for node in nodes for output in node.output}
    node = next(node for node in nodes if node.op_type == "ConvTranspose")
    while node.op_type != "Conv":
        node = producers[next(value for value in node.input if value in noisy)]
    return latent, node.input[0]


def _dependants(nodes: list[NodeProto], sources: set[str], *, invert: bool = False) -> set[str]:
    """The values computed from `sources`, or with `invert` all the others."""
    found = set(sources)
    for node in nodes:
        if found.intersection(node.input):
            found.update(node.output)
    return {value for node in nodes for value in (*node.input, *node.output)} - found if invert else found


def _ancestors(nodes: list[NodeProto], outputs: set[str], given: set[str] | None = None) -> list[NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(set(node.input) - (given or set()))
            kept.append(node)
    return kept[::-1]


def _between(nodes: list[NodeProto], start: str, end: str, fixed: set[str]) -> tuple[list[NodeProto], list[str]]:
    """The nodes from `start` to `end`, and what else they need from the prior: a mask, and a speaker if any."""
    downstream = _dependants(nodes, {start}) - {start}
    from_prior = {value for node in nodes for value in node.input} - downstream - fixed
    part = _ancestors(nodes, {end}, from_prior)
    return part, sorted({value for node in part for value in node.input if value in from_prior} - {start})


def _context_frames(nodes: list[NodeProto]) -> int:
    """How many frames to either side reach an output sample: with that much context, chunks join exactly."""
    reach: dict[str, tuple[int, float]] = {}  # value: (samples per frame, frames)
    for node in nodes:
        scale, frames = max((reach.get(value, (1, 0.0)) for value in node.input), default=(1, 0.0))
        if node.op_type in ("Conv", "ConvTranspose"):
            sizes = {attribute.name: attribute.ints[0] for attribute in node.attribute if attribute.ints}
            scale *= sizes.get("strides", 1)
            frames += sizes.get("pads", 0) / scale
        reach |= dict.fromkeys(node.output, (scale, frames))
    return math.ceil(max(frames for _, frames in reach.values()))
