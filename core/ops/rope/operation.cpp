#include "core/runtime/operation.hpp"

#include <cmath>
#include <type_traits>
#include <utility>

#include "core/ops/permute/problem.hpp"
#include "core/ops/rope/problem.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/enqueue.hpp"

namespace quern::detail {
namespace {

/// Makes one line of the two finest axes, if nothing but the positions keeps them apart.
RopeProblem with_longer_lines(RopeProblem problem) {
  const Axis<4> inner = problem.axes.axes[0];
  const Axis<4> outer = problem.axes.axes[1];
  const auto continues = [&](int tensor) {
    return inner.strides[tensor] * inner.extent == outer.strides[tensor];
  };
  if (inner.extent >= 256 || inner.extent * outer.extent >= Index{1} << 31 ||
      outer.strides[RopeProblem::of_positions] == 0 || !continues(RopeProblem::of_x) ||
      !continues(RopeProblem::of_pairs) || !continues(RopeProblem::of_y))
    return problem;
  problem.absorbs = true;
  problem.absorbed_extent = Divisor(inner.extent);
  problem.absorbed_stride = inner.strides[RopeProblem::of_positions];
  IndexMap<4> axes;
  append(axes, {inner.extent * outer.extent,
                {inner.strides[RopeProblem::of_x], outer.strides[RopeProblem::of_positions], 0,
                 inner.strides[RopeProblem::of_y]}});
  for (int a = 2; a < problem.axes.rank; ++a) append(axes, problem.axes.axes[a]);
  problem.axes = axes;
  return problem;
}

/// A rotation's gradient is the opposite rotation, so the backward call differs only in its names.
template <bool Backward>
struct Rope {
  static constexpr const char* name = Backward ? "rope_backward" : "rope";
  static constexpr const char* input_name = Backward ? "grad_y" : "x";
  static constexpr bool keeps_layout = true;
  using Output = std::conditional_t<Backward, Gradient, MutableTensorRef>;

  Arguments arguments() {
    return {{input_name, &x, Holds::data, Use::in_place},
            {"positions", &positions, Holds::integers},
            {"base", &options.base},
            {"interleaved", &options.interleaved},
            {"frequencies", &options.frequencies, Holds::float_or_double},
            {Backward ? "grad_x" : "y", &output, Holds::data, Use::in_place}};
  }

  Dims result_extents(const Checks& checks) const {
    checks.rank({input_name, x}, 1);
    return x.extents();
  }

  void check(const Checks& checks, const Dims& extents) const {
    checks.broadcasts({"positions", positions},
                      Backward ? "the leading dimensions of grad_y" : "the leading dimensions of x",
                      without_last(extents));
    if (options.base < 1) checks.fail("base = ", options.base, " must be at least 1");
    const Named input{input_name, x};
    if (options.frequencies) {
      const Named frequencies{"frequencies", *options.frequencies};
      checks.rank(frequencies, 1, 1);
      if (pairs() > x.extent(-1) / 2)
        checks.fail(frequencies, " are more than the pairs of ", input);
    } else if (x.extent(-1) % 2 != 0) {
      checks.fail("the last extent of ", input, " must be even");
    }
  }

  void enqueue(const Executor& executor) const {
    const MutableTensorRef y = *Gradient(output);
    const Index turned = 2 * pairs();
    const Index dim = x.extent(-1);
    if (turned > 0) {
      RopeProblem pairs = with_longer_lines(problem(y));
      if (Backward) pairs.turns_of_radian *= -1;
      detail::enqueue(executor, pairs);
    }
    if (turned == dim || are_same(x, y)) return;
    const TensorRef rest = sliced(y, -1, turned, dim, 1);
    const MutableTensorRef target(const_cast<void*>(rest.data()), y.type(), y.memory(),
                                  rest.extents(), rest.strides());
    detail::enqueue(
        executor, PermuteProblem{lines_of(sliced(x, -1, turned, dim, 1), target), {name, "rest"}});
  }

  Index pairs() const {
    return options.frequencies ? options.frequencies->extent(0) : x.extent(-1) / 2;
  }

  RopeProblem problem(const MutableTensorRef& y) const {
    const Index step = options.interleaved ? 2 : 1;
    const Index partner = options.interleaved ? 1 : pairs();
    IndexMap<4> axes;
    append(axes, {pairs(), {step * x.stride(-1), 0, 1, step * y.stride(-1)}});
    for (int dim = -2; dim >= -x.rank(); --dim) {
      append(axes, {x.extent(dim),
                    {x.stride(dim), stride_from_end(positions, dim + 1), 0, y.stride(dim)}});
    }
    Frequencies frequencies{.log2_ratio = -std::log2(options.base) / static_cast<double>(pairs())};
    if (const auto& given = options.frequencies)
      frequencies = {given->data(), given->stride(0), given->type()};
    return {.type = x.type(),
            .x = x.data(),
            .y = y.data(),
            .positions = {positions.data(), 1, positions.type()},
            .frequencies = frequencies,
            .axes = simplified(axes),
            .x_partner = partner * x.stride(-1),
            .y_partner = partner * y.stride(-1)};
  }

  TensorRef x = unset();
  TensorRef positions = unset();
  Output output = std::get<Output>(std::pair(unset(), Gradient()));
  RopeOptions options = {};
};

}  // namespace

void rope(const Executor& executor, const TensorRef& x, const TensorRef& positions,
          const MutableTensorRef& y, const RopeOptions& options) {
  run(executor, Rope<false>{x, positions, y, options});
}

void rope_backward(const Executor& executor, const TensorRef& grad_y, const TensorRef& positions,
                   const Gradients& gradients, const RopeOptions& options) {
  run(executor, Rope<true>{grad_y, positions, gradients.x, options});
}

Descriptions describe_rope() { return describe<Rope<false>, Rope<true>>(); }

}  // namespace quern::detail
