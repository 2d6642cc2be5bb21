"""Files, calls and command lines that are wrong get a clear error."""

import re

import numpy as np
import onnx
import pytest
from running import DEVICE, command, load, run, saved

import quern

LAYER = "(float[N,3] x, float[N] b) => (float[N,3] y) { c = Unsqueeze(b, one) y = Add(x, c) }"
LAYER = LAYER.replace(" { ", " <int64[1] one = {1}> { ")


def with_weight(**fields):
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, **fields)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 23]> g (float[1] x) => (float[?] y) { y = Add(x, w) }'
    )
    model.graph.initializer.append(weight)
    return model


def external(location, **entries):
    entries = [{"key": k, "value": str(v)} for k, v in ({"location": location} | entries).items()]
    return with_weight(dims=[300], data_location=onnx.TensorProto.EXTERNAL, external_data=entries)


def test_all_that_is_unsupported_is_named_at_once(tmp_path):
    path = saved(
        """(float[N,1,4] x, uint8[2] small, int64[N,N] counts) => (float[?] y)
        <float[3] scales = {1, 1, 2}, float half = {0.5}, bool on = {1}> {
            [top] a, b = TopK(x, counts)
            [smooth] c = Resize <mode = "linear"> (x, , scales)
            [odd] d = Relu <slope = 2> (c)
            [foreign] e = my.domain.Relu(d)
            [sized] f = Expand(e, counts)
            [training] g = Dropout(f, half, on)
            [unused] h = Hardmax(x)
            y = Add(a, g)
        }""",
        tmp_path,
    )
    with pytest.raises(ValueError, match="cannot run") as error:
        load(path)
    listing = command(path)
    assert listing.returncode == 1
    for message in str(error.value), listing.stdout.split("Unsupported")[1]:
        for name in "small", "top", "smooth", "odd", "foreign", "sized", "training":
            assert f'"{name}"' in message
        assert "unused" not in message


@pytest.mark.parametrize(
    ("graph", "phrase"),
    [
        ("(float[2] x) => (float[2] y) { y = Add(x, z) z = Neg(y) }", "cycle"),
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", '"z", which nothing gives'),
        ("(float[2] x) => (float[2] y) { y = Neg(x) y = Abs(x) }", "given twice"),
        ("(float[2] x) => (float[2] z) { y = Neg(x) }", "nothing gives the output"),
        ("(float[2] x) => (int64[2] y) { y = Neg(x) }", "declared to hold int64"),
        ("(float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }", "do not broadcast"),
        ("(float[2] x, double[2] z) => (float[2] y) { y = Add(x, z) }", "must hold"),
        ("(float[2] x) => (float[2] y) { y = Add(x) }", "lacks input 1"),
        ("(float[4294967296,4294967296] x) => (float[?] y) { y = Neg(x) }", r"2\^48"),
        (
            "(float[1] x) => (float[?] y) <int64[2] n = {4294967296, 4294967296}>"
            "{ y = Expand(x, n) }",
            r"2\^48",
        ),
        (
            "(float[900000,1,1] x) => (float[?] y) <float[1,1,1] w = {2}> { y = RNN(x, w, w) }",
            "unrolls into more than",
        ),
        (
            "(int64[N] i) => (float[?] y) { n = ReduceMax(i) y = ConstantOfShape(n) }",
            'depend on the data in "i"',
        ),
        (with_weight(dims=[2**32, 2**32]), r'"w".*2\^48'),
        (with_weight(dims=[1000, 1000], raw_data=b"1234"), '"w".*4000000 bytes, but it has 4'),
        (with_weight(dims=[-1]), '"w".*negative'),
        (with_weight(dims=[3], float_data=[1]), '"w".*3 elements, but it has 1'),
    ],
)
def test_an_inconsistent_file(graph, phrase, tmp_path):
    path = saved(graph, tmp_path)
    with pytest.raises(ValueError, match=phrase):
        load(path)
    if DEVICE == "cpu":
        capped = command(path, is_capped=True)
        assert capped.returncode == 1
        assert re.search(phrase, capped.stdout + capped.stderr)


def test_a_file_that_is_cut_short_or_missing(tmp_path):
    path = saved(LAYER, tmp_path)
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"truncated|no whole ONNX model"):
            load(path)
    with pytest.raises(FileNotFoundError, match=r"none\.onnx"):
        load(tmp_path / "none.onnx")
    with pytest.raises(IsADirectoryError):
        load(tmp_path)


def test_external_data(tmp_path):
    folder, values = tmp_path / "model", np.arange(300, dtype=np.float32)
    (folder / "sub").mkdir(parents=True)
    for path in folder / "sub" / "w.bin", tmp_path / "outside.bin":
        path.write_bytes(b"ab" + values.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")

    model = load(saved(external("sub/w.bin", offset=2, length=1200), folder))
    np.testing.assert_array_equal(run(model, {"x": np.ones(1, np.float32)})["y"], values + 1)
    for place in "../outside.bin", "sub/../../outside.bin", tmp_path / "outside.bin", "link.bin":
        with pytest.raises(ValueError, match=r'"w".*outside the model'):
            load(saved(external(place), folder))
    greedy = external("sub/w.bin")
    for name in map(str, range(20)):
        greedy.graph.initializer.add().CopyFrom(greedy.graph.initializer[0])
        greedy.graph.initializer[-1].name = name
        greedy.graph.output.add().CopyFrom(greedy.graph.output[0])
        greedy.graph.output[-1].name = name
    for broken, phrase in [
        (greedy, "16 times over"),
        (external("sub/w.bin", offset=3), "truncated"),
        (external("sub/w.bin", offset=-1), "no number of bytes"),
        (external("sub/w.bin", length=8), "take 1200 bytes"),
        (external("none.bin"), "not found"),
        (external("sub"), "not found"),
    ]:
        with pytest.raises(ValueError, match=phrase):
            load(saved(broken, folder))


def test_a_hub_links_both_files_into_one_folder(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    for folder in blobs, snapshot:
        folder.mkdir()
    (blobs / "data").write_bytes(np.full(300, 2, np.float32).tobytes())
    (snapshot / "w.bin").symlink_to(blobs / "data")
    (snapshot / "model.onnx").symlink_to(saved(external("w.bin"), blobs))
    assert run(load(snapshot / "model.onnx"), {"x": np.ones(1, np.float32)})["y"].sum() == 900


def test_names_stay_text(tmp_path):
    model = onnx.load(saved("(float[2] x) => (float[2] y) { y = TopK(x) }", tmp_path))
    model.graph.node[0].name = model.graph.input[0].name = "\x1b[2J\n%s"
    model.graph.node[0].input[0] = model.graph.input[0].name
    listing = command(saved(model, tmp_path)).stdout
    assert listing.count('"\\x1b[2J\\x0a%s"') == 2


@pytest.mark.skipif(DEVICE != "cpu", reason="its arrays are NumPy's")
def test_a_wrong_run_writes_nothing(tmp_path):
    model = load(saved(LAYER, tmp_path))
    x, b, y = (np.ones(shape, np.float32) for shape in [(4, 3), 4, (4, 3)])
    for inputs, error, phrase in [
        ({"x": x}, ValueError, '"b" is missing'),
        ({"x": x, "b": b, "c": b}, ValueError, 'no input "c"; there are: "x", "b"'),
        ({"x": x, "b": b.astype(float)}, TypeError, '"b" has dtype float64'),
        ({"x": x, "b": [1.0] * 4}, TypeError, '"b" must be an array'),
        ({"x": x, "b": b[:1]}, ValueError, '"N" is 4 in "x", but 1 in "b"'),
        ({"x": x.T, "b": b}, ValueError, r"\[3, 4\], but must be .*dimensions reversed"),
        ({"x": x[:, :2], "b": b}, ValueError, r'must be float \["N", 3\]$'),
        ({"x": x[:2], "b": b[:2]}, ValueError, r"these inputs give \[2, 3\]"),
        ({"x": y, "b": b}, ValueError, "overlap"),
    ]:
        with pytest.raises(error, match=phrase):
            model.run(inputs, {"y": y})
        assert (y == 1).all()


@pytest.mark.skipif(DEVICE != "cpu", reason="only the host checks indices")
@pytest.mark.parametrize("indices", [[[0, 3]], [[2, 0]], [[1, -4]], [[2**62, 0]]])
@pytest.mark.parametrize(
    "node", ["GatherND(x, i)", "ScatterND(x, i, u)", 'ScatterND <reduction = "add"> (x, i, u)']
)
def test_an_index_out_of_range(indices, node, tmp_path):
    graph = f"(float[2,3] x, int64[1,2] i) => (float[?] y) <float[1] u = {{1}}> {{ y = {node} }}"
    with pytest.raises(ValueError, match=r"node.*ND.*: indices"):
        load(saved(graph, tmp_path)).run({"x": np.ones((2, 3), "f"), "i": np.array(indices)})


def test_a_wrong_gradient(tmp_path):
    model = load(saved("(float[2] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }", tmp_path))
    for of, wrt, phrase in [
        ("z", "x", "no output"),
        ("y", "i", "holds int64"),
        ("y", [], "one input"),
    ]:
        with pytest.raises(ValueError, match=phrase):
            model.gradient(of, wrt)
    with pytest.raises(ValueError, match="another prefix"):
        model.gradient("y", "x").gradient("grad_x", "x")


def test_wrong_options(tmp_path):
    path = saved(LAYER, tmp_path)
    for options in {"device": "tpu"}, {"dtype": "int32"}, {"precision": "half"}:
        with pytest.raises(ValueError, match=next(iter(options))):
            quern.Model(path, **options)
    for words in (
        [],
        [path, "--extent"],
        [path, "--of", "y"],
        [path, "--extent", "N=x"],
        [path, "--fast"],
        [path, path],
    ):
        result = command(*words)
        assert (result.returncode, result.stdout) == (2, "")
        assert "usage:" in result.stderr
    assert 'no input has an extent "M"; there are: "N"' in command(path, "--extent", "M=2").stderr
