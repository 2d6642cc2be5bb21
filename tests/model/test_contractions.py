"""Einsum and Det, beside NumPy."""

import numpy as np
import pytest
from running import check_derivatives, load, run, saved


def model_of(node, arrays, folder):
    ports = ", ".join(f"double[{','.join('?' * x.ndim)}] {name}" for name, x in arrays.items())
    graph = f"({ports.replace('[]', '')}) => (double[?] y) {{ y = {node} ({', '.join(arrays)}) }}"
    return load(saved(graph, folder))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("nif,fg->nig", [(9, 3, 5), (5, 4)]),
        ("ni,nj->nij", [(9, 3), (9, 3)]),
        ("nkd, nk, nkf -> fnd", [(9, 6, 3), (9, 6), (9, 6, 4)]),
        ("ab,cd", [(2, 3), (4, 5)]),
        ("bA,Ac,cb", [(2, 3), (3, 4), (4, 2)]),
        ("Zb,a", [(2, 3), (4,)]),
        ("iji,j->i", [(3, 2, 3), (2,)]),
        ("iii", [(4, 4, 4)]),
        ("ij,jk->", [(2, 3), (3, 4)]),
        ("ij,ij->i", [(2, 1), (1, 5)]),
        ("...ij,...jk->...ki", [(4, 1, 2, 3), (5, 3, 1)]),
        ("i...j,j", [(2, 3, 4, 5), (5,)]),
        (",i->i", [(), (3,)]),
        ("nij,nj->i", [(0, 2, 3), (0, 3)]),
    ],
)
def test_einsum(equation, shapes, tmp_path):
    random = np.random.default_rng(0)
    arrays = {f"x{i}": random.standard_normal(shape) for i, shape in enumerate(shapes)}
    model = model_of(f'Einsum <equation = "{equation}">', arrays, tmp_path)
    expected = np.einsum(equation, *arrays.values())
    np.testing.assert_allclose(run(model, arrays)["y"], expected, atol=1e-12, strict=True)
    check_derivatives(model, arrays, list(arrays))


@pytest.mark.parametrize(
    ("equation", "phrase"),
    [
        ("i.j", "the term"),
        ("...i...", "the term"),
        ("ij->i->j", "the term"),
        ("ij,jk", "2 operands"),
        ("ijk", "does not go with"),
        ("ij->ii", "a label twice"),
        ("ij->k", "no operand has"),
        ("ii", "do not broadcast"),
    ],
)
def test_a_wrong_equation(equation, phrase, tmp_path):
    arrays = {"x": np.ones((2, 3))}
    with pytest.raises(ValueError, match=phrase):
        run(model_of(f'Einsum <equation = "{equation}">', arrays, tmp_path), arrays)


def test_determinants_of_up_to_four_rows(tmp_path):
    model = model_of("Det", {"x": np.ones((1, 1, 1))}, tmp_path)
    for rows in range(5):
        arrays = {"x": np.random.default_rng(0).standard_normal((6, rows, rows))}
        np.testing.assert_allclose(run(model, arrays)["y"], np.linalg.det(arrays["x"]), atol=1e-12)
        check_derivatives(model, arrays, ["x"])
    with pytest.raises(ValueError, match="at most 4 rows"):
        run(model, {"x": np.ones((1, 5, 5))})
