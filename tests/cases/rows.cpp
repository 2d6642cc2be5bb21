#include "tests/cases/rows.hpp"

#include <algorithm>

namespace quern::test {
namespace {

Problem row_sample(const Sample& sample, bool has_options) {
  const Index length = std::min<Index>(141, longest_row_held_by(sample.schedule, sample.type) - 1);
  const Extras extras = holds_strips(sample.schedule) ? Extras::common : Extras::general;
  return row_problem(sample.operation, sample.type, uniform({8, 3, length}, 4),
                     has_options ? extras : Extras::none);
}

}  // namespace

Problem row_problem(std::string_view operation, ElementType type, const Values& x, Extras extras) {
  const Dims row{x.ref().extent(-1)};
  if (is_softmax(operation)) {
    SoftmaxSetup setup;
    if (extras != Extras::none) setup.scale = 0.7;
    if (extras == Extras::general) {
      setup.bias = uniform(row);
      setup.mask = random_mask(x.extents);
      if (operation == "softmax") setup.dropout = {.p = 0.25, .seed = 7};
    }
    return softmax_problem(operation, type, x, setup);
  }
  if (extras == Extras::none) return norm_problem(operation, type, x);
  return norm_problem(operation, type, x,
                      {.weight = uniform(extras == Extras::common ? row : x.extents, 2),
                       .bias = uniform(row),
                       .residual = uniform(x.extents),
                       .sum = true,
                       .mean = Statistic::flat,
                       .rstd = Statistic::column,
                       .wide_bias = extras == Extras::general});
}

Layouts row_layouts(const Sample& sample) { return {layouts_held_by(sample.schedule).front()}; }

Case row_case(std::string_view name, decltype(Case::draw) draw) {
  return {.name = name,
          .schedules = list_of(row_schedules),
          .problem = row_sample,
          .layouts = row_layouts,
          .draw = draw,
          .draws = 2};
}

}  // namespace quern::test
