"""A call of each of the operators."""

import pytest
import torch

import quern.torch  # noqa: F401 - registers them

ops = torch.ops.quern

MASK = torch.tensor([True, False, True, True, False, True, True])
HALVES = torch.linspace(-2, 2, 21, dtype=torch.bfloat16).reshape(7, 3).T
OFFSETS = [torch.tensor([0, 2, 5]), torch.tensor([0, 4, 7], dtype=torch.int32)]
LENGTHS, STEP = torch.tensor([3, 2]), torch.tensor([2])
EVERY_OPTION = [0.3, "top_left", 2, None, 1.5, (7,), MASK, LENGTHS, 0.3, -5, STEP, "tf32"]
PAGES = [(5, 2, 1, 8), (5, 2, 1, 6), torch.arange(14).reshape(2, 7) % 5]

# Tuples are the shapes of random tensors.
CALLS = [
    (ops.axpby, [0.5, (7,), 0.7, (3, 7)]),
    (ops.softmax, [(3, 7)]),
    (ops.softmax, [(2, 3, 7), 1]),
    (ops.softmax, [HALVES, -1, 0.5, (7,), MASK, torch.float32, 0.3, -5, torch.tensor([2])]),
    (ops.log_softmax, [HALVES, -1, 0.5, (3, 1), MASK, torch.float32]),
    (ops.layer_norm, [HALVES, (7,), (7,), 0.1]),
    (ops.rms_norm, [(3, 7)]),
    (ops.add_layer_norm, [(3, 7), (3, 7), None, (7,)]),
    (ops.add_rms_norm, [HALVES, HALVES, (7,)]),
    (ops.layer_norm_with_statistics, [HALVES]),
    (ops.rms_norm_with_statistics, [(7,), (7,)]),
    (ops.softmax, [()]),
    (ops.softmax_into, [HALVES, (3, 7), 0, 0.5]),
    (ops.add_layer_norm_with_statistics, [HALVES, HALVES, (7,)]),
    (ops.layer_norm_into, [(3, 7), (3, 7), (7,), None, 0.1, (3, 7), (3, 7), (3,), (3,)]),
    (ops.attention_into, [(5, 8), (9, 8), (9, 6), (5, 6), 0.3]),
    (ops.merge_attention_into, [(2, 5, 6), (2, 5), (5, 6), (5,)]),
    (ops.transpose, [(2, 3, 7)]),
    (ops.permute, [(2, 3, 7), [-1, 0, 1]]),
    (ops.matmul, [(2, 1, 3, 7), (4, 7, 5), 2.0]),
    (ops.matmul, [(7,), (4, 7, 5)]),
    (ops.matmul, [(7,), (7,)]),
    (ops.matmul, [HALVES, HALVES.T, 0.5, (3,), "gelu", "tf32", torch.float32]),
    (ops.matmul_into, [(3, 7), (7, 5), (3, 5), 1.0, 0.5]),
    (ops.matmul_into, [HALVES, HALVES.T, (3, 3), 1.0, 0.5, (3,), "silu"]),
    (ops.attention, [(2, 4, 5, 8), (2, 2, 9, 8), (2, 2, 9, 6), 0.3, "bottom_right"]),
    (ops.attention, [(5, 8), (2, 1, 9, 8), (1, 9, 6)]),
    (ops.attention, [(8,), (9, 8), (9, 6)]),
    (ops.attention, [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 6), *EVERY_OPTION]),
    (ops.attention_with_lse, [HALVES, HALVES, HALVES]),
    (ops.attention_with_lse, [(8,), (9, 8), (9, 6)]),
    (ops.attention_varlen, [(5, 4, 8), (7, 2, 8), (7, 2, 6), *OFFSETS]),
    (ops.attention_varlen_with_lse, [(5, 4, 8), (7, 2, 8), (7, 2, 6), *OFFSETS, *EVERY_OPTION]),
    (ops.attention_paged, [(4, 5, 8), *PAGES, LENGTHS]),
    (ops.attention_paged, [(5, 8), (3, 1, 4, 8), (3, 1, 4, 6), STEP, STEP]),
    (
        ops.attention_paged_with_lse,
        [(2, 4, 5, 8), *PAGES, LENGTHS, *EVERY_OPTION[:7], *EVERY_OPTION[8:]],
    ),
    (ops.merge_attention, [(3, 2, 7), (3, 2), torch.bfloat16]),
    (ops.merge_attention_with_lse, [HALVES, (3,)]),
    (ops.matmul_into, [(3, 7), (7, 5), (3, 5), 1.0, 0.0, None, "elu", "full", (3, 5)]),
    (ops.copy, [(7,), HALVES]),
    (ops.activate, [HALVES, "softplus"]),
    (ops.activate_into, [(3, 7), (3, 7), "tanh"]),
    (ops.gate, [HALVES, HALVES[0]]),
    (ops.gate_into, [(3, 7), (3, 7), (3, 7), "gelu"]),
    (ops.rope, [(3, 2, 8), LENGTHS]),
    (ops.rope, [HALVES, STEP, 500.0, True, (2,)]),
    (ops.rope_into, [(2, 8), LENGTHS, (2, 8)]),
    (ops.gather, [HALVES.T, PAGES[2]]),
    (ops.gather_into, [(4, 7), LENGTHS, (2, 7)]),
    (ops.scatter_add, [(2, 7, 3), PAGES[2], (5, 3)]),
    (ops.sum, [HALVES, 0, True, torch.float32]),
    (ops.sum_into, [HALVES, (3,)]),
    (ops.mean, [(2, 3, 7), 1]),
    (ops.max, [()]),
    (ops.argmax, [HALVES]),
    (ops.argmax_into, [(3, 7), OFFSETS[1]]),
    (ops.cross_entropy, [HALVES, OFFSETS[1], 7]),
    (ops.cross_entropy_into, [(2, 7), LENGTHS, (2,)]),
]
every_call = pytest.mark.parametrize(
    ("operator", "arguments"), CALLS, ids=[str(c[0]) for c in CALLS]
)


def made(arguments, device):
    drawn = [torch.randn(a) if isinstance(a, tuple) else a for a in arguments]
    return [a.to(device, copy=True) if torch.is_tensor(a) else a for a in drawn]
