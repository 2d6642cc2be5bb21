"""The checked-in stub is what nanobind generates from the extension."""

import ast
from pathlib import Path

from nanobind.stubgen import StubGen

import quern
from quern import _core


def functions_in(stub):
    return [ast.dump(node) for node in ast.parse(stub).body if isinstance(node, ast.FunctionDef)]


def test_the_stub_is_current():
    generator = StubGen(_core)
    generator.put(_core)
    kept = (Path(quern.__file__).parent / "_core.pyi").read_text()
    assert functions_in(kept) == functions_in(generator.get()), "run ./dev stubs"
