"""Shrinks the thousand or so positions of silence that follow the audio into a few slots that draw the same attention.

Keys that real queries cannot tell apart are merged. A slot has their weighted mean key and value, and a bias that
gives it the share of attention that they had together.
"""

import numpy as np

from edge_runtime.toolchain.checkpoint import Floats

_ITERATIONS = 8
_EMPTY = -1e4  # the bias of a slot that nothing attends to


def exact_padding(keys: Floats, values: Floats) -> Floats:
    return np.concatenate([keys, values, np.zeros_like(keys[..., :1])], axis=-1)


def fit_padding(exact: Floats, queries: Floats, log_totals: Floats, first_positions: list[int], slots: int) -> Floats:
    """For one head: (len(first_positions), slots, key + value + bias), each standing for the keys from there on.

    `log_totals` is the log of the denominator of each query's softmax in the full window.
    """
    keys, values = np.split(exact[:, :-1], 2, axis=1)
    shares = np.exp((queries @ keys.T - log_totals[:, None]).clip(-60, 0))
    importance = shares.mean(axis=0)
    pull = np.sqrt(shares[:, first_positions[0] :].sum(axis=1, keepdims=True) + 1e-12)
    centred = (queries - (pull**2 * queries).sum(axis=0) / (pull**2).sum()) * pull
    spreads, directions = np.linalg.eigh(centred.T @ centred / (pull**2).sum())
    points = keys @ (directions * np.sqrt(spreads.clip(0)))  # distance here is difference in score
    fitted = np.zeros((len(first_positions), slots, 2 * keys.shape[1] + 1), np.float32)
    fitted[..., -1] = _EMPTY
    for out, first in zip(fitted, first_positions, strict=True):
        if first >= len(keys):
            continue
        members = _cluster(points[first:], importance[first:] / importance[first:].max() + 1e-6, slots)
        means = members / members.sum(axis=1, keepdims=True)
        slot_keys = means @ keys[first:]
        drawn = np.exp((queries @ slot_keys.T - log_totals[:, None]).clip(-60, 0)).mean(axis=0)
        bias = np.log((members > 0) @ importance[first:] / drawn)
        out[: len(means)] = np.concatenate([slot_keys, means @ values[first:], bias[:, None]], axis=1)
    return fitted


def _cluster(points: Floats, weights: Floats, count: int) -> Floats:
    """Weighted k-means. Each row holds the weights of one cluster's members, and zero for the other points."""
    points = points - points.mean(axis=0)
    cumulative = np.sqrt(weights).cumsum()
    centres = points[np.unique(np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1]))]
    for _ in range(_ITERATIONS):
        nearest = (points @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
        members = np.zeros((len(centres), len(points)), np.float32)
        members[nearest, np.arange(len(points))] = weights
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return members
