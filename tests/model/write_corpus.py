"""Writes ONNX's node tests into a folder, as the fuzzer's seeds. Small inputs become constants."""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

warnings.simplefilter("ignore")
for case in collect_testcases(None):
    graph = case.model.graph
    for number, (port, value) in enumerate(zip(graph.input, case.data_sets[0][0], strict=False)):
        if number > 0 and isinstance(value, np.ndarray | np.generic) and value.size <= 8:
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
    if case.model.ByteSize() <= 2048:
        (Path(sys.argv[1]) / case.name).write_bytes(case.model.SerializeToString())
