"""ONNX's own node tests. Each passes, or is refused when it loads.

The docs' table of operators is the tally of this run. QUERN_WRITE_DOCS=1 writes it anew.
"""

import collections
import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from running import check_derivatives, load, run, saved

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = collect_testcases(None)


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def reasons_of(error):
    """Without the names of nodes and tensors."""
    lines = str(error).splitlines()[1:] or [str(error)]
    return {re.sub(r'^.*?["\)]: (node .*?\): )?', "", line) for line in lines}


def inputs_of(case, values):
    names = [given.name for given in case.model.graph.input]
    return dict(zip(names, map(as_array, values), strict=True))


def check(case, model):
    for inputs, expected in case.data_sets:
        outputs = run(model, inputs_of(case, inputs))
        for result, wanted in zip(outputs.values(), map(as_array, expected), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "bi":
                np.testing.assert_array_equal(result, wanted)
                continue
            # NumPy rounds to 16 bits after every step of the expected values.
            rounding = {"float16": 2**-9, "bfloat16": 2**-6}.get(wanted.dtype.name, 0)
            np.testing.assert_allclose(
                result.astype(np.float64),
                wanted.astype(np.float64),
                rtol=max(case.rtol, rounding),
                atol=case.atol,
            )


def outcome_of(case, folder):
    """The reasons for which it is refused, or none if it passes."""
    try:
        check(case, load(saved(case.model, folder)))
    except ValueError as error:
        # Dropout's tests say only in a run that they train.
        if "it cannot run" not in str(error) and "training_mode" not in str(error):
            raise
        return reasons_of(error)
    return set()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_passes_or_is_refused(case, tmp_path):
    assert all("not supported" in reason for reason in outcome_of(case, tmp_path))


def is_differentiable(case):
    graph = case.model.graph
    has_floats = all(
        any(port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for port in ports)
        for ports in (graph.input, graph.output)
    )
    return has_floats and "_expanded" not in case.name and "training_dropout" not in case.name


@pytest.mark.parametrize("case", [*filter(is_differentiable, CASES)], ids=lambda case: case.name)
def test_two_derivatives_agree_with_finite_differences(case, tmp_path):
    try:
        model = load(saved(case.model, tmp_path), dtype="float64")
    except ValueError:
        pytest.skip("not supported")
    inputs = inputs_of(case, case.data_sets[0][0])
    inputs = {name: x.astype(model.inputs[name].dtype) for name, x in inputs.items()}
    wrt = [
        n for n, x in inputs.items() if x.dtype.kind == "f" and not model.inputs[n].decides_extents
    ]
    if not wrt or not all(np.all(np.abs(inputs[name]) < 1e4) for name in wrt):
        pytest.skip("no ordinary numbers")
    random = np.random.default_rng(0)
    for name in wrt:  # off the kinks
        inputs[name] = np.asarray(inputs[name] + random.uniform(0.01, 0.02, inputs[name].shape))
    if not all(np.isfinite(y).all() for y in run(model, inputs).values()):
        pytest.skip("outside its domain")
    if re.search("scatter.*(mul|reduction_mul)", case.name):
        with pytest.raises(ValueError, match="has no gradient"):
            check_derivatives(model, inputs, wrt)
    else:
        check_derivatives(model, inputs, wrt)


def tally(folder):
    passed = collections.Counter()
    limits = collections.defaultdict(set)
    for case in CASES:
        operators = {node.op_type for node in case.model.graph.node}
        if len(operators) > 1 or "_expanded" in case.name:
            continue
        (operator,) = operators
        reasons = outcome_of(case, folder)
        passed[operator] += not reasons
        if not any(reason.startswith("the type") for reason in reasons):
            limits[operator] |= {reason.removesuffix(" is not supported") for reason in reasons}
    rows = [
        f"| {name} | {count} | {', '.join(f'`{limit}`' for limit in sorted(limits[name]))} |"
        for name, count in sorted(passed.items())
        if count > 0
    ]
    return "\n".join(
        ["| Operator | Tests passed | Tests refused for |", "|---|--:|---|", *rows, ""]
    )


def test_the_docs_have_this_run(tmp_path):
    text = PAGE.read_text()
    expected = text[: text.index("| Operator | Tests passed")] + tally(tmp_path)
    if os.environ.get("QUERN_WRITE_DOCS"):
        PAGE.write_text(expected)
    assert PAGE.read_text() == expected
