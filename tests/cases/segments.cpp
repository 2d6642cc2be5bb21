#include "tests/cases/segments.hpp"

#include <algorithm>
#include <ranges>

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

namespace {

Dims list_extents(const Values& indices, const Dims& table) {
  return joined(indices.extents, std::ranges::subrange(table.begin() + 1, table.end()));
}

}  // namespace

Problem gather_problem(ElementType type, const Values& x, const Values& indices,
                       ElementType index_type) {
  return solved({"gather",
                 "no options",
                 {{"x", type, x}, {"indices", index_type, indices}},
                 {{"y", type, poisoned(list_extents(indices, x.extents))}},
                 [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                   detail::gather(executor, in[0], in[1], out[0]);
                 },
                 [=](const Inputs& in, const Outputs& out) {
                   detail::reference_gather(in[0], in[1], out[0]);
                 }});
}

Problem scatter_problem(ElementType type, const Values& x, const Values& indices, const Values& y,
                        ElementType index_type) {
  const auto solve = [&](ElementType data, const Values& list, const Values& table) {
    return solved({"scatter_add",
                   "no options",
                   {{"x", data, list}, {"indices", index_type, indices}},
                   {{"y", data, table}},
                   [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                     detail::scatter_add(executor, in[0], in[1], out[0]);
                   },
                   [=](const Inputs& in, const Outputs& out) {
                     detail::reference_scatter_add(in[0], in[1], out[0]);
                   }});
  };
  Problem problem = solve(type, x, y);
  // The host's tallies are running sums in double.
  const double error = sum_error(type, type == ElementType::float64 ? indices.size() : 64);
  problem.output().slack =
      mapped(solve(ElementType::float64, magnitudes(x), magnitudes(y)).output().exact,
             [&](double sum) { return error * sum; });
  return problem;
}

Problem random_scatter(ElementType type, const Values& indices, const Dims& table,
                       ElementType index_type) {
  const Values x = any_values(list_extents(indices, table), specials);
  return scatter_problem(type, x, indices, uniform(table), index_type);
}

namespace {

Problem segments_sample(const Sample& sample, bool has_options) {
  const Dims table{37, 2, sample.schedule == "binned" ? 2 : 43};
  Values indices = random_indices({3, sample.schedule == "few" ? 13 : 47}, table[0]);
  if (has_options) std::fill_n(indices.elements.begin(), indices.size() * 3 / 4, 5);
  if (sample.operation == "gather") return gather_problem(sample.type, uniform(table), indices);
  const Values x = uniform(list_extents(indices, table));
  return scatter_problem(sample.type, x, indices, uniform(table));
}

Problem any_segments(std::string_view operation, ElementType type) {
  const Dims row = any_extents(random_integer(0, 3), once_in(2) ? 12 : 600);
  const Index most = most_elements() / std::max<Index>(count_of(row), 1);
  const Dims table = joined({any_length(most)}, row);
  const Dims entries = any_extents(random_integer(0, 3), most);
  Values indices = random_indices(entries, table[0]);
  if (once_in(2)) {  // most are equal
    const auto common = static_cast<double>(random_integer(0, table[0] - 1));
    indices = mapped(indices, [&](double index) { return once_in(8) ? index : common; });
  }
  const ElementType index_type = any_integer_type();
  if (operation == "scatter_add") return random_scatter(type, indices, table, index_type);
  return gather_problem(type, any_values(table, specials), indices, index_type);
}

const Entry gather({.name = "gather",
                    .schedules = {"packed", "scalar"},
                    .problem = segments_sample,
                    .draw = any_segments});
const Entry scatter_add({.name = "scatter_add",
                         .schedules = {"few", "binned", "sorted", "tallied"},
                         .problem = segments_sample,
                         .draw = any_segments,
                         .draws = 2});

}  // namespace

}  // namespace quern::test
