"""quern.Model and quern-model as their users see them, and the range of a program's arithmetic."""

import re
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
import torch
from running import DEVICE, assert_close, command, load, run, saved, steps_of

import quern

TWO_OUTPUTS = "(float[N,?,3] x) => (float[N,?,3] y, int64[N,?] i) {"
TWO_OUTPUTS += "y = Exp(x) i = ArgMax <axis = -1, keepdims = 0> (x) }"


def test_the_samples_of_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    r = names["r"].double().requires_grad_()
    (expected,) = torch.autograd.grad(names["network"].double()(r).sum(), r)
    torch.testing.assert_close(names["outputs"]["grad_r"], expected)


def test_ports_and_shapes(tmp_path):
    model = quern.Model(saved(TWO_OUTPUTS, tmp_path), dtype=np.float64)
    assert model.inputs == {"x": quern.Port("float64", ("N", None, 3), False)}
    assert model.outputs["i"] == quern.Port("int64", ("N", None), False)
    assert model.output_shapes({"x": np.ones((5, 2, 3))}) == {"y": (5, 2, 3), "i": (5, 2)}


@pytest.mark.parametrize(
    "convert", [np.asarray, torch.tensor, lambda x: jax.device_put(x, jax.devices("cpu")[0])]
)
def test_results_are_of_the_inputs_kind(convert, tmp_path):
    x = convert(np.float32([[[0, 2, 1]]]))
    outputs = quern.Model(saved(TWO_OUTPUTS, tmp_path)).run({"x": x}, ["y"])
    assert list(outputs) == ["y"]
    assert type(outputs["y"]) is type(x)
    np.testing.assert_allclose(np.asarray(outputs["y"]), np.exp([[[0, 2, 1]]]), 1e-6)


def test_outputs_may_have_any_strides(tmp_path):
    x = np.random.default_rng(0).random((40, 5, 3), np.float32)
    room = np.zeros((3, 80, 5), np.float32)
    y = room.transpose(1, 2, 0)[::-2]
    outputs = quern.Model(saved(TWO_OUTPUTS, tmp_path)).run({"x": x}, {"y": y, "i": None})
    assert outputs["y"] is y
    assert not room[:, ::2].any()
    np.testing.assert_allclose(y, np.exp(x), 1e-6)
    np.testing.assert_array_equal(outputs["i"], x.argmax(-1))


def test_a_tensor_that_needs_a_gradient_is_refused(tmp_path):
    with pytest.raises(ValueError, match="grad"):
        quern.Model(saved(TWO_OUTPUTS, tmp_path)).run(
            {"x": torch.ones(1, 1, 3, requires_grad=True)}
        )


def test_values_that_decide_extents_may_change(tmp_path):
    model = load(saved("(float[1] x, int64[1] n) => (float[?] y) { y = Expand(x, n) }", tmp_path))
    assert model.inputs["n"].decides_extents
    for count in [*range(40), 3]:
        assert (
            run(model, {"x": np.float32([2]), "n": np.array([count])})["y"].tolist() == [2] * count
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("operator", "function"), [("Exp", np.exp), ("Log", np.log)])
def test_the_whole_range(operator, function, dtype, tmp_path):
    limits = np.finfo(dtype)
    x = np.linspace(-1.2, 1.1, 20001) * np.log(limits.max)
    special = [0, -1, np.nan, np.inf, -np.inf, limits.max, limits.min, limits.smallest_subnormal]
    with np.errstate(all="ignore"):
        x = np.append(x if operator == "Exp" else np.exp(x), special).astype(dtype)
        expected = function(x.astype(np.longdouble)).astype(dtype)
    model = load(
        saved(f"(float[N] x) => (float[N] y) {{ y = {operator}(x) }}", tmp_path), dtype=dtype
    )
    result = run(model, {"x": x})["y"]
    np.testing.assert_allclose(result, expected, 4 * limits.eps, limits.smallest_subnormal)


@pytest.mark.parametrize("scale", [0.2, 1 / 3, 0.7, 0.9, 1.3, 2.5])
def test_a_scale_that_no_float_holds(scale, tmp_path):
    graph = f"""(float[1,1,N] x) => (float[1,1,?] y) <float[3] s = {{1, 1, {scale}}}> {{ y = Resize
        <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (x, , s) }}"""
    x = torch.arange(30.0)[None, None]
    expected = torch.nn.functional.interpolate(x, scale_factor=scale)
    np.testing.assert_array_equal(
        run(load(saved(graph, tmp_path)), {"x": x.numpy()})["y"], expected
    )


def test_a_product_of_one_element_plus_a_number(tmp_path):
    graph = (
        "(float[1,2] x, float[2,1] w, float b) => (float[1,1] y) {p = MatMul(x, w) y = Add(p, b)}"
    )
    inputs = {"x": np.float32([[1, 2]]), "w": np.float32([[3], [4]]), "b": np.array(5, "f")}
    assert run(load(saved(graph, tmp_path)), inputs)["y"].tolist() == [[16]]


def test_16_bits_keep_an_epsilon_and_a_count(tmp_path):
    graph = """(float[1,N] x) => (float[1,N] y, float[N] r)
        <float eps = {1e-12}, float zero = {0}, float one = {1}> {
        s = Mul(x, x) m = ReduceMean(s) g = Add(m, eps) d = Sqrt(g) y = Div(x, d)
        n = Size(x) f = Cast <to = 1> (n) r = Range(zero, f, one) }"""
    model = load(saved(graph, tmp_path), dtype="float16")
    outputs = run(model, {"x": np.zeros((1, 2049), np.float16)})
    assert not outputs["y"].any()
    assert outputs["r"].shape == (2049,)


def test_an_empty_batch_keeps_its_other_extents(tmp_path):
    graph = "(float[N,2,3] x) => (float[N,6] y) <int64[2] s = {0, -1}> { y = Reshape(x, s) }"
    assert run(load(saved(graph, tmp_path)), {"x": np.ones((0, 2, 3), "f")})["y"].shape == (0, 6)


@pytest.mark.parametrize("name", ["HardSigmoid <alpha = 0.125>", "HardSwish"])
def test_corners_are_flat(name, tmp_path):
    model = load(saved(f"(float[2] x) => (float[2] y) {{ y = {name} (x) }}", tmp_path))
    x = np.float32([-3, 3] if name == "HardSwish" else [-4, 4])
    slopes = run(model.gradient("y", "x"), {"x": x, "grad_y": np.ones(2, "f")})["grad_x"]
    assert slopes.tolist() == [0, name == "HardSwish"]


def test_small_ranges_are_no_constants(tmp_path):
    graph = """(int64[N] x) => (int64[N] y) <int64 zero = {0}, int64 one = {1}> {
        n = Size(x) r = Range(zero, n, one) y = Add(x, r) }"""
    assert steps_of(saved(graph, tmp_path))[0] == "iota"


def test_what_follows_from_extents_is_computed_in_the_run(tmp_path):
    graph = """(float[N,3] x) => (float[2] y, int64[2] s) <float[2] each = {1, 2}> {
        s = Shape(x) n = Shape <end = 1> (x) f = Cast <to = 1> (n) y = Mul(f, each) }"""
    path = saved(graph, tmp_path)
    outputs = run(load(path), {"x": np.ones((7, 3), "f")})
    assert [value.tolist() for value in outputs.values()] == [[7, 14], [7, 3]]
    assert "map multiply" in steps_of(path)


def test_weights_with_odd_rows_are_laid_out_once(tmp_path):
    rows, cols = 8200, 131  # more than the loader takes at a time
    graph = f"""(float[N,{rows}] x, float[1] c) => (float[N,?] y, float[N,?] z, float[?] f)
        <int64[1] all = {{-1}}> {{ y = MatMul(x, w) v = Neg(w) z = MatMul(x, v)
        flat = Reshape(w, all) f = Add(flat, c) }}"""
    model = onnx.load(saved(graph, tmp_path))
    w = np.random.default_rng(0).integers(-9, 9, (rows, cols)).astype("f")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    path, x = saved(model, tmp_path), np.ones((3, rows), "f")
    outputs = run(load(path), {"x": x, "c": np.ones(1, "f")})
    for result, expected in zip(outputs.values(), [x @ w, -x @ w, w.ravel() + 1], strict=True):
        np.testing.assert_array_equal(result, expected)
    assert steps_of(path) == ["matmul", "matmul", "map add"]


def test_a_large_convolution_goes_in_turns(tmp_path):
    graph = "(float[1,4,N,N] x, float[2,4,7,7] w) => (float[?,?,?,?] y) { y = Conv(x, w) }"
    path, x, w = saved(graph, tmp_path), torch.randn(1, 4, 320, 320), torch.randn(2, 4, 7, 7)
    result = run(load(path), {"x": x.numpy(), "w": w.numpy()})["y"]
    assert_close(result, torch.conv2d(x, w), 1e-5)
    memory = re.search(r"intermediate values: (\d+)", command(path, "--extent", 320).stdout)
    assert int(memory[1]) * 1e6 < 20 * x.nbytes


def test_integers_keep_all_their_bits(tmp_path):
    graph = """(int64[N] x) => (int64[N] y, int64[1] top, int64[N] z) <int64 three = {3}> {
        a = Mul(x, three) y = Div(a, three) top = ReduceMax(x) z = Div(x, x) }"""
    x = np.arange(1000) * (2**50 + 1)
    outputs = run(load(saved(graph, tmp_path)), {"x": x})
    assert [value.tolist() for value in outputs.values()] == [x.tolist(), [x[-1]], [0] + [1] * 999]


def test_a_cast_within_a_chain_rounds(tmp_path):
    graph = """(float[N] x) => (float[N] y) { h = Cast <to = 10> (x) w = Cast <to = 1> (h)
        i = Cast <to = 6> (x) f = Cast <to = 1> (i) y = Sub(w, f) }"""
    x = np.linspace(-9, 9, 1001, dtype=np.float32)
    result = run(load(saved(graph, tmp_path)), {"x": x})["y"]
    np.testing.assert_array_equal(result, x.astype(np.float16) - np.trunc(x))


def test_a_chain_too_long_for_one_program(tmp_path):
    ports = ", ".join(f"double[N] x{i}" for i in range(30))
    nodes = " ".join(f"p{i} = Mul(s{i - 1}, x{i}) s{i} = Sin(p{i})" for i in range(1, 30))
    path = saved(f"({ports}) => (double[N] s29) {{ s0 = Neg(x0) {nodes} }}", tmp_path)
    x = np.random.default_rng(0).uniform(1, 2, (30, 777))
    expected = -x[0]
    for factor in x[1:]:
        expected = np.sin(expected * factor)
    result = run(load(path), {f"x{i}": row for i, row in enumerate(x)})["s29"]
    np.testing.assert_allclose(result, expected, 1e-12)
    assert len(steps_of(path)) <= 6


@pytest.mark.skipif(DEVICE != "cpu", reason="it reads the host's memory")
def test_changing_extents_hold_no_growing_cache(tmp_path):
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    model, x = load(saved(TWO_OUTPUTS, tmp_path)), np.ones((60, 100, 3), np.float32)
    pages = []
    for rows in range(60, 0, -1):
        for cols in range(100):
            model.run({"x": x[:rows, :cols]})
        pages.append(resident_pages())
    assert pages[-1] - pages[3] < 256


def test_the_command(tmp_path):
    result = command(saved(TWO_OUTPUTS, tmp_path), "--extent", "N=700", "--extent", 9, "--time")
    assert result.returncode == 0
    for line in '"x": float ["N", ?, 3]', "us  map exp: [700, 9, 3] -> [700, 9, 3]", "%  argmax":
        assert line in result.stdout
