#include "core/ops/matmul/launches.hpp"

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "core/runtime/workspace.hpp"

namespace quern::detail {
namespace {

using Room = std::span<std::byte>;

/// A problem with its schedule. Its workspace holds the copies, and then the partial sums.
struct Plan {
  Plan(const MatmulProblem& given, const MatmulOffer& offer)
      : problem(given), choice(choose(problem, offer)) {
    for (const int operand : {0, 1}) {
      if (!choice.repacks[operand]) continue;
      const Index before = bytes;
      copies[operand].emplace(stack_of(problem, operand, choice.along_depth), bytes);
      copy_bytes[operand] = bytes - before;
    }
    if (choice.parts > 1) sums_bytes = partial_sums_of(problem, choice.parts).bytes_of_parts();
    bytes += sums_bytes;
  }

  MatmulProblem problem;
  MatmulChoice choice;
  std::array<std::optional<Repacked>, 2> copies;
  std::array<Index, 2> copy_bytes = {};
  Index sums_bytes = 0;
  Index bytes = 0;
};

/// Near the middle, but between whole tiles where there are several.
Index middle_of(Index extent) {
  constexpr Index tile = 256;
  return extent > tile ? divide_up(extent / 2, tile) * tile : extent / 2;
}

class Launches {
 public:
  Launches(const Executor& executor, const MatmulOffer& offer, const MatmulKernels& kernels)
      : executor_(executor), offer_(offer), kernels_(kernels) {}

  /// A plan that is too large is cut, and its slabs use the room one after another. Cutting the
  /// batches repeats no copy. Otherwise slabs that are near cubes repeat the fewest.
  // NOLINTNEXTLINE(misc-no-recursion): each level halves an extent
  void run(const Plan& plan, Room room) const {
    if (plan.bytes <= std::ssize(room)) return run_whole(plan, room.data());
    const MatmulProblem& problem = plan.problem;
    const auto helps = [&](bool cuts_a, bool cuts_b) {
      return (cuts_a ? plan.copy_bytes[0] : 0) + (cuts_b ? plan.copy_bytes[1] : 0) +
                 plan.sums_bytes >=
             plan.bytes / 2;
    };
    int axis = -1;
    bool cuts_batches = false;
    for (int i = 0; i < problem.batches.rank; ++i) {
      const auto& [extent, strides] = problem.batches.axes[i];
      const bool is_helpful = helps(strides[0] != 0, strides[1] != 0);
      if (extent == 1 || (cuts_batches && !is_helpful)) continue;
      axis = i;
      cuts_batches = is_helpful;
    }
    const Index rows = helps(true, false) ? problem.c.rows : min(problem.c.rows, 2);
    const Index cols = helps(false, true) ? problem.c.cols : min(problem.c.cols, 2);

    // The parts' sums may take half of the room, and each part's copies should fit the other.
    const Index half = std::ssize(room) / 2;
    const Index parts = min(divide_up(plan.bytes, half), 1024);
    const bool sums_fit = partial_sums_of(problem, 1).bytes_of_parts() <= half / parts;
    if (!cuts_batches && sums_fit && problem.a.cols > 2 * max(rows, cols)) {
      MatmulProblem partial = partial_sums_of(problem, parts);
      if (partial.parts.count > 1) {
        partial.c.data = room.data();
        const Room rest = room.subspan(divide_up(partial.bytes_of_parts(), 128) * 128);
        for (Index part = 0; part < partial.parts.count; ++part) {
          run({part_of(partial, part), offer_}, rest);
        }
        return kernels_.add_parts({"matmul", "split"}, problem, partial);
      }
    }

    if (axis < 0 && max(rows, cols) == 1) throw_out_of_memory(plan.bytes);
    const auto halves = cuts_batches || max(rows, cols) == 1
                            ? cut_batches(problem, axis, problem.batches.axes[axis].extent / 2)
                        : rows >= cols ? cut_at(problem, middle_of(problem.c.rows), 0)
                                       : cut_at(problem, 0, middle_of(problem.c.cols));
    for (const MatmulProblem& slab : halves) run({slab, offer_}, room);
  }

 private:
  void run_whole(const Plan& plan, std::byte* workspace) const {
    const MatmulChoice& choice = plan.choice;
    const Label label{"matmul", choice.parts > 1 ? "split" : choice.name()};
    MatmulProblem problem = plan.problem;
    for (const int operand : {0, 1}) {
      const std::optional<Repacked>& copy = plan.copies[operand];
      if (!copy) continue;
      copy->fill(executor_, label.operation, workspace);
      replace(problem, operand, copy->in(workspace), choice.along_depth);
    }
    if (choice.parts > 1) {
      MatmulProblem partial = partial_sums_of(problem, choice.parts);
      partial.c.data = workspace + plan.bytes - plan.sums_bytes;
      kernels_.multiply(label, choice, partial);
      kernels_.add_parts(label, problem, partial);
    } else if (choice.tail) {
      const auto [head, tail] = cut_at(problem, choice.tail->row, choice.tail->col);
      kernels_.multiply(label, choice, head);
      kernels_.multiply({"matmul", choice.tail->schedule},
                        {.schedule = MatmulSchedule::tier, .tier_schedule = choice.tail->schedule},
                        tail);
    } else {
      kernels_.multiply(label, choice, problem);
    }
  }

  const Executor& executor_;
  const MatmulOffer& offer_;
  const MatmulKernels& kernels_;
};

}  // namespace

void launch_matmul(const Executor& executor, const Allocator& allocator, const MatmulOffer& offer,
                   const MatmulKernels& kernels, const MatmulProblem& problem) {
  const Launches launches(executor, offer, kernels);
  const Plan plan(problem, offer);
  if (plan.bytes == 0) return launches.run(plan, {});
  const Index bytes = min(plan.bytes, workspace_limit());
  const Workspace workspace(allocator, bytes);
  launches.run(plan, Room(static_cast<std::byte*>(workspace.data()), bytes));
}

}  // namespace quern::detail
