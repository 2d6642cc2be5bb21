"""The workload of a case."""

from bench.scoreboard import elementwise, indexing, memory_bound, reductions
from bench.scoreboard.attention import dense_workload, packed_workload
from bench.scoreboard.cached_attention import cached_workload
from bench.scoreboard.cases import Case
from bench.scoreboard.gradients import gradient_workload
from bench.scoreboard.matmul import matmul_workload
from bench.scoreboard.switches import TF32_EPSILON, with_schedule, with_tf32
from bench.scoreboard.workload import Workload

_BUILDERS = {
    "axpby": memory_bound.axpby_workload,
    "softmax": memory_bound.softmax_workload,
    "log_softmax": memory_bound.softmax_workload,
    "layer_norm": memory_bound.norm_workload,
    "rms_norm": memory_bound.norm_workload,
    "transpose": memory_bound.transpose_workload,
    "permute": memory_bound.permute_workload,
    "copy": elementwise.copy_workload,
    "activate": elementwise.activate_workload,
    "gate": elementwise.gate_workload,
    "rope": elementwise.rope_workload,
    "gather": indexing.gather_workload,
    "scatter_add": indexing.scatter_add_workload,
    **dict.fromkeys(["sum", "mean", "max", "argmax"], reductions.reduction_workload),
    "cross_entropy": reductions.cross_entropy_workload,
    "matmul": matmul_workload,
    "attention": dense_workload,
    "attention_varlen": packed_workload,
    "attention_cached": cached_workload,
}


def workload_of(case: Case, device: str) -> Workload:
    build = gradient_workload if case.order else _BUILDERS[case.operation]
    work = build(case, device == "cuda")
    if schedule := case.option("schedule"):
        work.contenders["quern"] = with_schedule(schedule, work.contenders["quern"])
    if case.has("tf32"):
        work.contenders = {name: with_tf32(call) for name, call in work.contenders.items()}
        work.factor_epsilon = TF32_EPSILON if case.type == "f32" else 0
    return work
