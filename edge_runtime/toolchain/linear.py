"""Writes matrix products into a graph, each in the format that the recipe gives its name."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from edge_runtime.errors import ModelError
from edge_runtime.toolchain.checkpoint import Floats
from edge_runtime.toolchain.graph import MICROSOFT, Graph
from edge_runtime.toolchain.rounding import block_scales, pack_unsigned, round_weight

INPUT_TAP = ":input"
_INT8_ARITHMETIC = 4  # MatMulNBits' accuracy level
_ROWS_AT_ONCE = 4096
_CORRECTED_TOKENS = 16
_MAX_TAP_ROWS = 450  # 9 s; the taps of a full window would outweigh the encoder
_FORMATS = ("float", "half", "tensor", "rows", "blocks")


@dataclass(frozen=True, slots=True)
class Rule:
    """`tensor` and `rows` scale the input as a whole or row by row, and are fastest for many rows; `blocks` for few."""

    match: str
    format: str
    bits: int = 8
    block: int = 128
    smoothing: float = 0.0  # how much of the inputs' unevenness moves into the weights, from 0 to 1
    compensate: bool = False

    @classmethod
    def from_recipe(cls, table: dict[str, Any]) -> "Rule":
        if odd := (table.keys() - {field.name for field in fields(cls)}) | ({"match", "format"} - table.keys()):
            raise ModelError(f"a [[layers]] rule lacks or misspells {', '.join(sorted(odd))}")
        if table["format"] not in _FORMATS:
            raise ModelError(f"the format {table['format']!r} is none of {', '.join(_FORMATS)}")
        return cls(**table)


class InputSpool:
    """Each product's inputs over the calibration data. They are kept on disk, as they outweigh the model."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._widths: dict[str, int] = {}

    def append(self, site: str, rows: Floats) -> None:
        self._widths[site] = rows.shape[1]
        with (self._folder / f"{site}.inputs").open("ab") as file:
            file.write(rows.clip(-6e4, 6e4).astype(np.float16).tobytes())

    def read(self, site: str) -> Floats:
        return (
            np.fromfile(self._folder / f"{site}.inputs", np.float16).astype(np.float32).reshape(-1, self._widths[site])
        )


class Linears:
    """With `taps`, every product's input is also an output of the graph, for calibration."""

    def __init__(self, rules: Sequence[Rule] = (), inputs: InputSpool | None = None, *, taps: bool = False) -> None:
        self._rules, self.inputs, self.taps = rules, inputs, taps
        self._smoothed: dict[str, tuple[Floats, Floats]] = {}
        self._tapped: set[str] = set()
        self.table_type = np.float16 if rules else np.float32

    def rule(self, site: str) -> Rule:
        return next((rule for rule in self._rules if fnmatchcase(site, rule.match)), Rule("*", "float"))

    def observe(self, site: str, rows: Floats) -> None:
        rule = self.rule(site)
        if self.inputs and (rule.smoothing or rule.compensate):
            self.inputs.append(site, rows)

    def smooth_norm(self, site: str, gain: Floats, shift: Floats) -> tuple[Floats, Floats]:
        """A layer norm that centres and evens out the inputs of `site`. `add` then undoes that in the weights."""
        if not (strength := self.rule(site).smoothing):
            return gain, shift
        assert self.inputs
        seen = self.inputs.read(site)
        centre = seen.mean(axis=0)
        spread = np.abs(seen - centre).max(axis=0)
        divisor = (spread / np.median(spread)).clip(1) ** np.float32(strength)
        self._smoothed[site] = centre, divisor
        return gain / divisor, (shift - centre) / divisor

    def add(self, g: Graph, site: str, x: str, weight: Floats, bias: Floats) -> str:
        rule = self.rule(site)
        if self.taps and site not in self._tapped:
            self._tapped.add(site)
            g.output(site + INPUT_TAP, g.op("Slice", x, g.integers(0), g.integers(_MAX_TAP_ROWS)), np.float32)
        if rule.format == "float":
            return g.op("Gemm", x, weight, bias, transB=1)
        if rule.format == "half":
            return _half_product(g, x, g.constant(weight.astype(np.float16)), bias)
        centre, divisor = self._smoothed.get(site, (np.zeros(weight.shape[1], np.float32), np.float32(1)))
        weight, bias, moments = weight * divisor, bias + weight @ centre, None
        if rule.compensate:
            assert self.inputs
            seen = (self.inputs.read(site) - centre) / divisor
            moments = seen.T @ seen / len(seen)
        block = math.gcd(rule.block, weight.shape[1]) if rule.format == "blocks" else weight.shape[1]
        scales = block_scales(weight, rule.bits, block, moments)
        levels = round_weight(weight, scales, rule.bits, moments)
        if rule.format == "blocks":
            packed = g.constant(pack_unsigned(levels, rule.bits, block))
            return _block_product(g, x, packed, _stored_scales(g, scales), bias, weight.shape, rule.bits, block)
        if rule.format == "tensor":
            return g.op("DynamicQuantizeMatMul", x, levels.T, scales.ravel(), "", bias, domain=MICROSOFT)
        largest = g.op("Max", g.op("ReduceMax", g.op("Abs", x), axes=[1]), np.array(1e-6, np.float32))
        product = g.op("DynamicQuantizeMatMul", g.op("Div", x, largest), levels.T, scales.ravel(), domain=MICROSOFT)
        return g.op("Add", g.op("Mul", product, largest), bias)

    def shared_table(self, g: Graph, site: str, weight: Floats) -> "SharedTable":
        return SharedTable(g, self.rule(site), weight)


class SharedTable:
    """Token embeddings that are also the output layer, stored once.

    Reading it is a third of a decoder step. So its eight bits are stored as two tables of four, the second holding
    what the first rounds off. The first scores every token, and both score the likeliest few again.
    """

    def __init__(self, g: Graph, rule: Rule, weight: Floats) -> None:
        self._g, self._rule, self._shape = g, rule, weight.shape
        self._block = math.gcd(rule.block, weight.shape[1])
        if rule.format in ("float", "half"):
            self._table = g.constant(weight.astype(np.float16) if rule.format == "half" else weight)
            return
        if rule.bits != 8:
            raise ModelError(f"embed_tokens needs 8 bits, and the rule for {rule.match} gives it {rule.bits}")
        # Most of each row is the mean row, which moves every score alike.
        self._mean, self._spread = weight.mean(axis=0), weight.std(axis=0).clip(1e-6)
        stretches = np.array_split(weight, math.ceil(len(weight) / _ROWS_AT_ONCE))
        parts = (self._halves((rows - self._mean) / self._spread) for rows in stretches)
        coarse, coarse_scales, fine, fine_scales = map(np.concatenate, zip(*parts, strict=True))
        self._coarse = g.constant(coarse), _stored_scales(g, coarse_scales)
        self._fine = g.constant(fine), _stored_scales(g, fine_scales)

    def _halves(self, weight: Floats) -> Iterator[np.ndarray]:
        for _ in range(2):
            scales = block_scales(weight, 8, self._block) * 16  # unclipped, so that what is left over is small
            levels = round_weight(weight, scales, 4)
            yield from (pack_unsigned(levels, 4, self._block), scales)
            weight = weight - levels * scales.repeat(self._block, axis=1)

    def rows(self, tokens: str) -> str:
        g = self._g
        if self._rule.format in ("float", "half"):
            return g.cast(g.op("Gather", self._table, tokens), np.float32)
        return g.op("Add", g.op("Mul", self._standard_rows(tokens), self._spread), self._mean)

    def _standard_rows(self, tokens: str) -> str:
        return self._g.op("Add", self._unpacked(tokens, *self._coarse), self._unpacked(tokens, *self._fine))

    def _unpacked(self, tokens: str, packed: str, scales: str) -> str:
        g, levels = self._g, (np.stack(np.divmod(np.arange(256), 16)[::-1], axis=1) - 8).astype(np.float32)
        pairs = g.op("Gather", levels, g.cast(g.op("Gather", packed, tokens), np.int32))
        scales = g.op("Unsqueeze", g.op("Gather", scales, tokens), g.integers(2))
        return g.op("Flatten", g.op("Mul", g.op("Reshape", pairs, g.integers(0, 0, -1)), scales))

    def project(self, x: str, bias: Floats) -> str:
        """Scores for a softmax: each row may be off by a constant."""
        g = self._g
        if self._rule.format == "half":
            return _half_product(g, x, self._table, bias)
        if self._rule.format == "float":
            return g.op("Gemm", x, self._table, bias, transB=1)
        x = g.op("Mul", x, self._spread)
        rough = _block_product(g, x, *self._coarse, bias, self._shape, 4, self._block)
        count = min(_CORRECTED_TOKENS, len(bias))
        _, best = g.ops("TopK", 2, rough, g.integers(count), sorted=0)
        rows = self._standard_rows(g.op("Reshape", best, g.integers(-1)))
        columns = g.op("Unsqueeze", x, g.integers(2))
        exact = g.op("Flatten", g.op("MatMul", g.op("Reshape", rows, g.integers(-1, count, self._shape[1])), columns))
        return g.op("ScatterElements", rough, best, g.op("Add", exact, g.op("Gather", bias, best)), axis=1)


def _half_product(g: Graph, x: str, weight: str, bias: Floats) -> str:
    """Only the product is in half floats: the residual stream outgrows them."""
    return g.cast(g.op("Gemm", g.cast(x, np.float16), weight, bias.astype(np.float16), transB=1), np.float32)


def _stored_scales(g: Graph, scales: Floats) -> str:
    return g.cast(g.constant(scales.astype(np.float16)), np.float32)  # onnxruntime widens them once, at load


def _block_product(
    g: Graph, x: str, packed: str, scales: str, bias: Floats, shape: tuple[int, ...], bits: int, block: int
) -> str:
    sizes = {"N": shape[0], "K": shape[1], "bits": bits, "block_size": block}
    return g.op(
        "MatMulNBits", x, packed, scales, "", "", bias, accuracy_level=_INT8_ARITHMETIC, domain=MICROSOFT, **sizes
    )
