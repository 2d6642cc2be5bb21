#include "tests/cases/folds.hpp"

#include <algorithm>
#include <cmath>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

Problem reduce_problem(std::string_view operation, ElementType type, const Values& x,
                       const ReduceSetup& setup) {
  using detail::Reduction;
  const auto reduction =
      static_cast<Reduction>(std::ranges::find(reductions, operation) - reductions.begin());
  const int rank = x.extents.size();
  Dims extents;
  for (int dim = 0; dim < rank; ++dim) {
    const bool is_reduced = dim == (setup.dim + rank) % rank;
    if (!is_reduced || setup.keeps_dim) extents.push_back(is_reduced ? 1 : x.extents[dim]);
  }
  Output y{"y", type_of(type, setup.wide_output), poisoned(extents)};
  if (reduction == Reduction::argmax)
    y = {"y", setup.wide_output ? ElementType::int64 : ElementType::int32, filled(extents, -1)};
  const ReduceOptions options{setup.dim};
  Problem problem =
      solved({std::string(operation),
              in_words("dim ", setup.dim),
              {{"x", type, x}},
              {y},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::reduce(executor, reduction, in[0], out[0], options);
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_reduce(reduction, in[0], out[0], options);
              }});
  problem.scalars = options;
  if (reduction > Reduction::mean) return problem;

  // Only a batch's few terms are added without compensation.
  const double error = sum_error(type, 8);
  const Values errors =
      mapped(problem.inputs[0].values, [&](double term) { return error * magnitude(term); });
  Values& slack = problem.output().slack;
  detail::reference_reduce(reduction, errors.ref(), slack.mutable_ref(), options);
  return problem;
}

Problem cross_entropy_problem(ElementType type, const Values& logits, const Values& targets,
                              Index ignored, ElementType target_type) {
  Problem problem =
      solved({"cross_entropy",
              in_words("ignore_index ", ignored),
              {{"logits", type, logits}, {"targets", target_type, targets}},
              {{"losses", arithmetic_type(type), poisoned(targets.extents)}},
              [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                detail::cross_entropy(executor, in[0], in[1], out[0], {ignored});
              },
              [=](const Inputs& in, const Outputs& out) {
                detail::reference_cross_entropy(in[0], in[1], out[0], {ignored});
              }});
  problem.scalars = CrossEntropyOptions{ignored};
  // A small loss is a sum of exponentials, whose errors grow with their exponents.
  const Limits arithmetic = arithmetic_of(type);
  problem.output().slack = mapped(problem.output().exact, [&](double loss) {
    const double size = magnitude(loss);
    if (size == 0) return 0.0;
    const double exponent = std::log(double(logits.ref().extent(-1)) / std::min(size, 1.0));
    return arithmetic.epsilon * (2 * size + (16 + 2 * exponent) * std::min(size, 1.0)) +
           arithmetic.smallest_normal;
  });
  return problem;
}

namespace {

Problem fold_sample(const Sample& sample, bool has_options) {
  const Index length =
      sample.schedule == "spans" || sample.schedule == "strided_registers" ? 13 : 341;
  const Values x = uniform({8, 3, length}, 4);
  if (sample.operation == "cross_entropy")
    return cross_entropy_problem(sample.type, x, random_indices({8, 3}, length));
  return reduce_problem(sample.operation, sample.type, x,
                        {.keeps_dim = has_options, .wide_output = has_options});
}

Layouts fold_layouts(const Sample& sample) {
  if (sample.schedule == "spans") return {right};
  return {sample.schedule.starts_with("strided") ? left : padded};
}

/// `extents`, with at least one element along `dim`.
Dims with_elements(Dims extents, int dim) {
  extents[dim] = std::max<Index>(extents[dim], 1);
  return count_of(extents) > 2 * most_elements() ? Dims(std::vector(extents.size(), 2)) : extents;
}

Problem any_reduction(std::string_view operation, ElementType type) {
  Dims extents = any_shape(0);
  const int rank = extents.size();
  const auto dim = static_cast<int>(random_integer(0, std::max(rank - 1, 0)));
  if (operation.ends_with("max") && rank > 0) extents = with_elements(extents, dim);
  Values x = any_values(extents, specials);
  if (once_in(3)) x = mapped(x, [](double value) { return std::round(4 * value); });  // for ties
  return reduce_problem(operation, type, x,
                        {once_in(2) ? dim : dim - std::max(rank, 1), once_in(2), once_in(2)});
}

Problem any_cross_entropy(std::string_view /*operation*/, ElementType type) {
  Dims extents = any_shape(1);
  extents = with_elements(extents, extents.size() - 1);
  const double scale = any_of({1.0, 1.0, 10.0});
  const Values logits = mapped(any_values(extents, specials), [&](double x) { return scale * x; });
  const Index ignored = any_of({-100, 0});
  const Dims rows = std::ranges::subrange(extents.begin(), extents.end() - 1);
  const Values targets = mapped(random_indices(rows, logits.ref().extent(-1)), [&](double target) {
    return once_in(6) ? double(ignored) : target;
  });
  return cross_entropy_problem(type, logits, targets, ignored, any_integer_type());
}

Case fold_case(std::string_view name, decltype(Case::draw) draw = any_reduction) {
  return {.name = name,
          .schedules = {"online", "split", "spans", "strided", "strided_split", "strided_registers",
                        "strided_ring", "strided_ring_split"},
          .problem = fold_sample,
          .layouts = fold_layouts,
          .draw = draw};
}

const Entry sum(fold_case("sum"));
const Entry mean(fold_case("mean"));
const Entry max(fold_case("max"));
const Entry argmax(fold_case("argmax"));
const Entry cross_entropy(fold_case("cross_entropy", any_cross_entropy));

}  // namespace

}  // namespace quern::test
