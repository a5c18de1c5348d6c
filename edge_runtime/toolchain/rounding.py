"""Rounds weights to small integers. Matrices are (outputs, inputs)."""

import numpy as np

from edge_runtime.toolchain.checkpoint import Floats

_DAMPING = 0.7  # high, since calibration speech is little and unlike real speech
_BATCH_COLUMNS = 128
_CLIP_CANDIDATES = (1.1, 1.05, 1.0, 0.97, 0.94, 0.91, 0.88, 0.84, 0.8)


def block_scales(weight: Floats, bits: int, block: int, input_moments: Floats | None = None) -> Floats:
    """One scale for each `block` inputs of each output. The largest weight takes the extra negative level."""
    blocks = weight.reshape(len(weight), -1, block)
    low, high = blocks.min(axis=2, keepdims=True), blocks.max(axis=2, keepdims=True)
    scales = np.where(-low > high, low, high) / np.float32(-(2 ** (bits - 1)))
    scales[scales == 0] = 1
    if bits <= 4:  # with so few levels, clipping the largest weight often costs less than it gains
        energy = 1 if input_moments is None else np.sqrt(np.diag(input_moments)).reshape(-1, block)
        rounded = (_nearest(blocks, scales * factor, bits) * scales * factor for factor in _CLIP_CANDIDATES)
        errors = [((blocks - candidate) ** 2 * energy).sum(axis=2) for candidate in rounded]
        scales *= np.array(_CLIP_CANDIDATES, np.float32)[np.argmin(errors, axis=0)][..., None]
    halves = scales[..., 0].astype(np.float16).astype(np.float32)  # as they may be stored
    return np.asarray(np.where(halves == 0, 1, halves), np.float32)


def _nearest(values: Floats, scales: Floats, bits: int) -> Floats:
    return np.asarray(np.rint(values / scales).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1))


def round_weight(weight: Floats, scales: Floats, bits: int, input_moments: Floats | None = None) -> np.ndarray:
    """Signed integers. Given the inputs' second moments, each column's error is made up for by the columns after it.

    This is GPTQ (Frantar et al., 2022), with the busiest inputs rounded first.
    """
    block = weight.shape[1] // scales.shape[1]
    if input_moments is None:
        rounded = _nearest(weight.reshape(len(weight), -1, block), scales[..., None], bits)
        return rounded.reshape(weight.shape).astype(np.int8)
    order = np.argsort(-np.diag(input_moments))
    moments = input_moments[np.ix_(order, order)]
    moments[np.diag_indices_from(moments)] += _DAMPING * np.median(np.diag(moments)) + 1e-4 * np.diag(moments).mean()
    # With moments = R Rᵀ and R upper triangular, a column's target is its weight plus the earlier errors through R.
    factor = np.linalg.cholesky(moments[::-1, ::-1])[::-1, ::-1]
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T)
    columns, column_scales = np.ascontiguousarray(weight.T[order]), np.ascontiguousarray(scales.T)
    errors, levels = np.zeros_like(columns), np.zeros(columns.shape, np.int8)
    for first in range(0, len(columns), _BATCH_COLUMNS):
        batch = slice(first, first + _BATCH_COLUMNS)
        for index, target in enumerate(columns[batch] + feedback[batch, :first] @ errors[:first], first):
            scale = column_scales[order[index] // block]
            level = _nearest(target + feedback[index, first:index] @ errors[first:index], scale, bits)
            levels[order[index]], errors[index] = level, columns[index] - level * scale
    return np.ascontiguousarray(levels.T)


def pack_unsigned(levels: np.ndarray, bits: int, block: int) -> np.ndarray:
    """As MatMulNBits stores them: offset by half the range, and at four bits with the low nibble first."""
    unsigned = (levels.astype(np.int16) + 2 ** (bits - 1)).astype(np.uint8)
    packed = unsigned[:, 0::2] | unsigned[:, 1::2] << 4 if bits == 4 else unsigned
    return np.asarray(packed).reshape(len(levels), -1, block * bits // 8)
