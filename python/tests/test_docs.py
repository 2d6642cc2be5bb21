"""Runs the Python samples of the docs. Those of one page share their names."""

import re
from pathlib import Path

import pytest
import torch

import quern

DOCS = Path(__file__).parents[2] / "docs"


def samples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


ELSEWHERE = ("examples", "guide", "models")  # their own tests have Transformers and ONNX
PAGES = [p for p in sorted(DOCS.glob("*.md")) if samples_of(p) and p.stem not in ELSEWHERE]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_samples_run(page):
    has_gpu = "Cuda" in quern.spaces and torch.cuda.is_available()
    names = {}
    for sample in samples_of(page):
        code = compile(sample, page.name, "exec")
        if has_gpu or "cuda" not in sample:
            exec(code, names)
        for name in re.findall(r"\bquern\.(\w+)\(", sample):
            assert hasattr(quern, name)
    assert names["quern"] is quern
