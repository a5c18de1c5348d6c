import numpy as np
import pytest

from edge_runtime import ModelError
from edge_runtime.sessions import Compute, open_session
from edge_runtime.toolchain.graph import Graph
from edge_runtime.toolchain.linear import InputSpool, Linears, Rule, SharedTable
from edge_runtime.toolchain.padding import exact_padding, fit_padding
from edge_runtime.toolchain.rounding import block_scales, round_weight

random = np.random.default_rng(0)
WEIGHT = random.normal(size=(64, 256)).astype(np.float32)
# Correlated, off centre, and with a few very loud channels, as a transformer's are.
INPUTS = (random.normal(size=(2000, 40)) @ random.normal(size=(40, 256)) + 3).astype(np.float32)
INPUTS[:, ::64] *= 30


def relative_error(rule, tmp_path):
    """Of a layer norm and a product as onnxruntime computes them."""
    gain, shift = np.ones(256, np.float32), np.zeros(256, np.float32)
    normed = (INPUTS - INPUTS.mean(axis=1, keepdims=True)) / INPUTS.std(axis=1, keepdims=True)
    (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
    linears, graph = Linears([rule], InputSpool(folder)), Graph(folder / "g.onnx")
    linears.observe("site", normed[:1500])
    x = graph.op(
        "LayerNormalization", graph.input("x", np.float32, ["n", 256]), *linears.smooth_norm("site", gain, shift)
    )
    graph.output("y", linears.add(graph, "site", x, WEIGHT, WEIGHT[:, 0].copy()), np.float32)
    graph.save()
    got = open_session(folder / "g.onnx", Compute(1)).run(None, {"x": INPUTS[1500:]})[0]
    wanted = normed[1500:] @ WEIGHT.T + WEIGHT[:, 0]
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("rule", "limit"),
    [
        (Rule("*", "float"), 1e-5),
        (Rule("*", "half"), 2e-3),
        (Rule("*", "tensor", 7), 0.06),
        (Rule("*", "rows", 7), 0.06),
        (Rule("*", "blocks", 8), 0.03),
        (Rule("*", "blocks", 4, 32), 0.12),
    ],
)
def test_every_format_computes_the_product(rule, limit, tmp_path):
    assert relative_error(rule, tmp_path) < limit


def test_calibration_beats_plain_rounding_on_unseen_inputs(tmp_path):
    assert relative_error(Rule("*", "tensor", 7, smoothing=0.5), tmp_path) < 0.6 * relative_error(
        Rule("*", "tensor", 7), tmp_path
    )
    plain, compensated = (Rule("*", "blocks", 4, 32, compensate=compensate) for compensate in (False, True))
    assert relative_error(compensated, tmp_path) < 0.5 * relative_error(plain, tmp_path)


def test_seven_bit_weights_cannot_overflow_without_vnni():
    """There, two products of an unsigned input and a weight are added in 16 bits."""
    levels = round_weight(WEIGHT, block_scales(WEIGHT, 7, 256), 7, INPUTS.T @ INPUTS)
    assert 2 * 255 * np.abs(levels.astype(int)).max() < 2**15


def test_a_few_fitted_slots_draw_the_attention_of_the_whole_padding():
    kinds = random.integers(4, size=600)
    keys, values = (random.normal(size=(4, 16))[kinds] + 0.05 * random.normal(size=(600, 16)) for _ in range(2))
    queries = 0.3 * random.normal(size=(200, 16))
    (slots,) = fit_padding(exact_padding(keys, values), queries, np.full(200, 12.0), [100], 16)
    wanted = np.exp(queries @ keys[100:].T) @ values[100:]
    got = np.exp(queries @ slots[:, :16].T + slots[:, -1]) @ slots[:, 16:-1]
    assert np.linalg.norm(got - wanted) < 0.03 * np.linalg.norm(wanted)


@pytest.mark.parametrize(("tokens", "width"), [(5000, 256), (10, 32)])
def test_a_table_in_two_halves_gives_its_rows_and_the_odds_of_the_likeliest_tokens(tmp_path, tokens, width):
    random = np.random.default_rng(0)
    table = (random.normal(size=(tokens, width)) + 3 * random.normal(size=width)).astype(np.float32)
    x, bias = (random.normal(size=shape).astype(np.float32) for shape in ((3, width), tokens))
    g = Graph(tmp_path / "table.onnx")
    shared = SharedTable(g, Rule("*", "blocks"), table)
    g.output("rows", shared.rows(g.integers(0, tokens - 1)), np.float32)
    g.output("scores", shared.project(g.input("x", np.float32, ["rows", width]), bias), np.float32)
    g.save()
    rows, scores = open_session(tmp_path / "table.onnx", Compute(1)).run(None, {"x": x})
    assert np.abs(rows - table[[0, -1]]).max() < 0.1
    exact = x @ table.T + bias
    errors = np.take_along_axis(scores - exact, exact.argsort()[:, -4:], axis=1)
    assert np.ptp(errors, axis=1).max() < 0.05 * width**0.5


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"match": "*", "format": "row"}, "'row' is none of"),
        ({"match": "*", "format": "rows", "smoothin": 0.5}, "misspells smoothin"),
        ({"format": "rows"}, "lacks or misspells match"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(table, cause):
    with pytest.raises(ModelError, match=cause):
        Rule.from_recipe(table)
