"""Random graphs of views, joins, maps and products, whose values NumPy works out as they are drawn.

They try what a plan decides: fusion, layouts, folded constants and the reuse of memory.
"""

import numpy as np
import onnx
import pytest
from onnx import helper
from running import check_derivatives, load, run, saved


class Drawing:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.values, self.inputs, self.weights, self.nodes = {}, {}, [], []
        self.source(self.shape(), is_input=True)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("draw_")]
        self.draw_unary("x0", self.values["x0"])
        for _ in range(30):
            name = self.pick(list(self.values)[-5:] if self.chance(0.8) else list(self.values))
            if self.values[name].size < 20000 and np.abs(self.values[name]).max() < 100:
                self.pick(steps)(name, self.values[name])
        made = [name for name in self.values if name.startswith("v")]
        self.outputs = sorted({made[-1], self.pick(made), self.pick(made)})

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, p=0.5):
        return self.random.random() < p

    def shape(self):
        return [self.pick([1, 2, 3, 5, 16, 33]) for _ in range(self.pick([2, 3]))]

    def constant(self, value):
        self.weights.append(onnx.numpy_helper.from_array(np.array(value), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def source(self, shape, is_input=False):
        value = np.asarray(self.random.standard_normal(shape))
        if is_input or self.chance():
            name = f"x{len(self.inputs)}"
            self.inputs[name] = value.copy(order=self.pick("CF"))
        else:
            name = self.constant(value)
        self.values[name] = value
        return name

    def like(self, shape):
        known = [name for name, value in self.values.items() if value.shape == tuple(shape)]
        return self.pick(known) if known and self.chance(0.8) else self.source(shape)

    def node(self, operator, inputs, value, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.values[name] = value
        return name

    def axis(self, x):
        return int(self.random.integers(x.ndim))

    def draw_unary(self, name, x):
        functions = {"Tanh": np.tanh, "Neg": np.negative, "Sin": np.sin, "Identity": np.copy}
        operator = self.pick(list(functions))
        self.node(operator, [name], functions[operator](x))

    def draw_binary(self, name, x):
        operator, function = self.pick(
            [("Add", np.add), ("Sub", np.subtract), ("Mul", np.multiply)]
        )
        shape = x.shape if self.chance() else [1 if self.chance() else n for n in x.shape]
        other = self.like(shape)
        self.node(operator, [name, other], function(x, self.values[other]))

    draw_another_binary = draw_binary

    def draw_where(self, name, x):
        other, limit = self.like(x.shape), self.constant(0.123)
        self.nodes.append(helper.make_node("Less", [name, limit], [flag := f"b{len(self.nodes)}"]))
        self.node("Where", [flag, name, other], np.where(x < 0.123, x, self.values[other]))

    def draw_transpose(self, name, x):
        order = self.random.permutation(x.ndim).tolist()
        self.node("Transpose", [name], x.transpose(order), perm=order)

    def draw_reshape(self, name, x):
        shape = self.random.permutation(x.shape).tolist()
        shape = [-1, shape[0]] if self.chance() else [*shape, 1][:4]
        self.node("Reshape", [name, self.constant(shape)], x.reshape(shape))

    def draw_slice(self, name, x):
        axis, step = self.axis(x), self.pick([1, 1, 2, -1, -3])
        start, end = int(self.random.integers(x.shape[axis])), 10**9 * np.sign(step)
        limits = [self.constant([n]) for n in (start, end, axis, step)]
        self.node("Slice", [name, *limits], x[(slice(None),) * axis + (slice(start, end, step),)])

    def draw_concat(self, name, x):
        axis, names = (
            self.axis(x),
            [name, self.like(x.shape), self.like(x.shape)][: self.pick([2, 3])],
        )
        self.node("Concat", names, np.concatenate([self.values[n] for n in names], axis), axis=axis)

    def draw_tile(self, name, x):
        repeats = [self.pick([1, 3]) if n < 4 else 1 for n in x.shape]
        self.node("Tile", [name, self.constant(repeats)], np.tile(x, repeats))

    def draw_mean(self, name, x):
        axis = self.axis(x)
        self.node("ReduceMean", [name, self.constant([axis])], x.mean(axis, keepdims=True))

    def draw_gather(self, name, x):
        axis = self.axis(x)
        indices = self.random.integers(-x.shape[axis], x.shape[axis], 4)
        self.node("Gather", [name, self.constant(indices)], x.take(indices, axis), axis=axis)

    def draw_softmax(self, name, x):
        axis = self.axis(x)
        terms = np.exp(x - x.max(axis, keepdims=True))
        self.node("Softmax", [name], terms / terms.sum(axis, keepdims=True), axis=axis)

    def draw_layer(self, name, x):
        batch = x.shape[:-2] if self.chance(0.3) else ()
        weight = self.like([*batch, x.shape[-1], self.pick([x.shape[-1], 7])])
        name = self.node("MatMul", [name, weight], x @ self.values[weight])
        for draw in self.draw_binary, self.draw_binary, self.draw_unary:
            if self.chance(0.7):
                draw(name, self.values[name])
                name = self.nodes[-1].output[0]

    def model(self):
        def declared(name):
            return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, None)

        inputs, outputs = map(declared, self.inputs), map(declared, self.outputs)
        graph = helper.make_graph(self.nodes, "g", list(inputs), list(outputs), self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


@pytest.mark.parametrize("seed", range(400))
def test_values_and_two_derivatives(seed, tmp_path):
    drawing = Drawing(seed)
    model = load(saved(drawing.model(), tmp_path))
    for name, result in run(model, drawing.inputs).items():
        np.testing.assert_allclose(result, drawing.values[name], 1e-10, 1e-10, strict=True)
    check_derivatives(model, drawing.inputs, list(drawing.inputs), step=1e-7)
