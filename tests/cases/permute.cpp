#include "tests/cases/permute.hpp"

#include "tests/harness/case.hpp"
#include "tests/harness/draws.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {

Problem transpose_problem(ElementType type, const Values& x) {
  return solved(
      {"transpose",
       "no options",
       {{"x", type, x}},
       {{"y", type, poisoned(detail::transposed(x.ref()).extents())}},
       [](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
         detail::transpose(executor, in[0], out[0]);
       },
       [](const Inputs& in, const Outputs& out) { detail::reference_transpose(in[0], out[0]); }});
}

Problem permute_problem(ElementType type, const Values& x, const Dims& order) {
  Dims extents;
  for (const Index dim : order) extents.push_back(x.ref().extent(static_cast<int>(dim)));
  return solved({"permute",
                 "order " + text_of(order),
                 {{"x", type, x}},
                 {{"y", type, poisoned(extents)}},
                 [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
                   detail::permute(executor, in[0], out[0], order);
                 },
                 [=](const Inputs& in, const Outputs& out) {
                   detail::reference_permute(in[0], out[0], order);
                 }});
}

namespace {

Problem copy_sample(const Sample& sample, bool /*has_options*/) {
  const Values x = uniform({2, 67, 141});
  return sample.operation == "transpose" ? transpose_problem(sample.type, x)
                                         : permute_problem(sample.type, x, {2, 0, 1});
}

/// A plain copy needs an output that lies as the input does.
Layouts copy_layouts(const Sample& sample) {
  if (sample.schedule != "packed" && sample.schedule != "scalar") return {padded};
  return {padded, sample.operation == "transpose" ? padded_columns : padded_left};
}

Problem any_copy(std::string_view operation, ElementType type) {
  const Values x = any_values(any_shape(2), specials);
  if (operation == "transpose") return transpose_problem(type, x);
  Dims order = x.extents;
  for (int dim = 0; dim < order.size(); ++dim) order[dim] = dim;
  return permute_problem(type, x, shuffled(order));
}

Case case_of(std::string_view name) {
  return {.name = name,
          .schedules = {"packed", "scalar", "packed_tiles", "boxes"},
          .problem = copy_sample,
          .layouts = copy_layouts,
          .draw = any_copy};
}

const Entry transpose(case_of("transpose"));
const Entry permute(case_of("permute"));

}  // namespace
}  // namespace quern::test
