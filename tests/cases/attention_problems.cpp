#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <utility>

#include "core/runtime/canonical.hpp"
#include "tests/cases/attention.hpp"
#include "tests/harness/solving.hpp"

namespace quern::test {
namespace {

double largest(const Values& values) {
  double result = 0;
  for (const double element : values.elements) result = std::max(result, magnitude(element));
  return result;
}

Dims attention_extents(const TensorRef& q, const TensorRef& k, const TensorRef& v) {
  if (q.rank() == 1) return {v.extent(-1)};
  Dims extents;
  for (int dim = -std::max({q.rank(), k.rank(), v.rank()}); dim < -2; ++dim) {
    Index extent = 1;
    for (const TensorRef& input : {q, k, v}) {
      if (extent == 1 && input.rank() >= -dim) extent = input.extent(dim);
    }
    extents.push_back(extent);
  }
  extents.push_back(q.extent(-2));
  extents.push_back(v.extent(-1));
  return extents;
}

/// The error of any score: its product's, which the cap does not magnify, and then a few roundings
/// for the cap and for the sum with the bias.
double score_error(const Problem& problem, const AttentionSetup& setup) {
  const Input& q = problem.inputs[0];
  const Index dim = q.values.ref().extent(-1);
  const double epsilon = arithmetic_of(q.type).epsilon;
  const double scale = setup.scale.value_or(1 / std::sqrt(static_cast<double>(dim)));
  double score = std::abs(scale) *
                 (largest(norms(q.values, -1)) * largest(norms(problem.inputs[1].values, -1)));
  double error = (sum_error(q.type, dim) + factor_error(q.type, setup.precision)) * score;
  if (setup.softcap != 0) {
    score = std::min(score, setup.softcap);
    error += 4 * epsilon * score;
  }
  if (setup.bias) error += 2 * epsilon * (score + largest(*setup.bias));
  return error;
}

/// An error in the scores is the same relative error in the weights, which 16-bit types also
/// round. Each weight's error reaches the output times its value, and again through the sum.
void set_slack(Problem& problem, const AttentionSetup& setup, Index keys) {
  const ElementType type = problem.output().type;
  const Limits arithmetic = arithmetic_of(type);
  const double total_error = score_error(problem, setup) + 2 * sum_error(type, keys);
  double weight_error = total_error + factor_error(type, setup.precision);
  double lost_weight = arithmetic.smallest_normal;
  if (size_of(type) == 2) {
    weight_error += limits_of(type).epsilon / 2;
    lost_weight += limits_of(type).smallest_subnormal / 2;
  }
  const double gain = setup.dropout.p < 1 ? 1 / (1 - setup.dropout.p) : 0;
  const double underflow =
      gain * static_cast<double>(keys) *
      (lost_weight * largest(problem.inputs[2].values) + arithmetic.smallest_subnormal);

  Problem of_magnitudes = problem;
  of_magnitudes.inputs[2].values = magnitudes(problem.inputs[2].values);
  problem.output().slack = combined(
      reference_outputs(of_magnitudes)[0], problem.output().exact, [&](double bound, double exact) {
        return weight_error * bound + weight_error * std::abs(exact) + underflow;
      });
  if (!setup.lse) return;
  Output& lse = problem.outputs[1];
  lse.slack = mapped(lse.exact, [&](double exact) {
    return total_error + 2 * arithmetic.epsilon * magnitude(exact);
  });
}

std::string words_for(const AttentionSetup& setup) {
  constexpr const char* causal_names[] = {"none", "top_left", "bottom_right"};
  const auto or_unset = [](const auto& value) { return value ? in_words(*value) : "unset"; };
  return in_words("scale ", or_unset(setup.scale), ", causal ",
                  causal_names[static_cast<int>(setup.causal)], ", window ",
                  or_unset(setup.window.left), " and ", or_unset(setup.window.right), ", softcap ",
                  setup.softcap, ", dropout ", setup.dropout.p, ", precision ",
                  static_cast<int>(setup.precision));
}

/// Adds the options' tensors and the outputs, all `before`, to a problem that has its other inputs.
/// Returns the function that makes a call's options.
auto add_options(Problem& problem, const AttentionSetup& setup, const Dims& out, double before) {
  const ElementType type = problem.inputs[0].type;
  const DropoutSetup& dropout = setup.dropout;
  std::optional<Values> offset_values;
  if (dropout.offset) offset_values = filled({1}, *dropout.offset);
  const Slot bias = add_input(problem, "bias", type_of(type, setup.wide_bias), setup.bias);
  const Slot mask = add_input(problem, "mask", ElementType::boolean, setup.mask);
  const Slot lengths = add_input(problem, "kv_lengths", setup.length_type, setup.kv_lengths);
  const Slot offset = add_input(problem, "dropout.offset", dropout.offset_type, offset_values);
  problem.outputs = {{"out", type, filled(out, before)}};
  if (setup.lse) {
    const Dims rows(std::ranges::subrange(out.begin(), out.end() - 1));
    problem.outputs.push_back({"lse", arithmetic_type(type), filled(rows, before)});
  }
  const Slot lse = position_of("lse", problem.outputs);

  const TensorRef k = problem.inputs[1].values.ref();
  problem.exceeds_warpgroups = k.size() == 0 || std::max(k.extent(-1), out[out.size() - 1]) > 256;
  problem.options = words_for(setup);
  const AttentionOptions scalars{.scale = setup.scale,
                                 .causal = setup.causal,
                                 .window = setup.window,
                                 .softcap = setup.softcap,
                                 .dropout = {dropout.p, dropout.seed},
                                 .precision = setup.precision};
  problem.scalars = scalars;
  return [=](const Inputs& inputs, const Outputs& outputs) {
    AttentionOptions all = scalars;
    all.bias = pick(inputs, bias);
    all.mask = pick(inputs, mask);
    all.kv_lengths = pick(inputs, lengths);
    all.dropout.offset = pick(inputs, offset);
    all.lse = pick(outputs, lse);
    return all;
  };
}

}  // namespace

Problem attention_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                          const AttentionSetup& setup) {
  Problem problem;
  problem.operation = "attention";
  problem.inputs = {{"q", type, q}, {"k", type, k}, {"v", type, v}};
  const auto options =
      add_options(problem, setup, attention_extents(q.ref(), k.ref(), v.ref()), not_a_number);
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::attention(executor, in[0], in[1], in[2], out[0], options(in, out));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_attention(in[0], in[1], in[2], out[0], options(in, out));
  };
  problem = solved(std::move(problem));
  set_slack(problem, setup, k.ref().extent(-2));
  return problem;
}

Problem varlen_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                       const Packing& packing, const AttentionSetup& setup) {
  constexpr double unwritten = 96;
  Problem problem;
  problem.operation = "attention_varlen";
  problem.inputs = {{"q", type, q},
                    {"k", type, k},
                    {"v", type, v},
                    {"q_offsets", packing.query_type, {{packing.queries.size()}, packing.queries}},
                    {"kv_offsets", packing.key_type, {{packing.keys.size()}, packing.keys}}};
  const auto options =
      add_options(problem, setup, {q.extents[0], q.extents[1], v.extents[2]}, unwritten);
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    detail::attention_varlen(executor, in[0], in[1], in[2], in[3], in[4], out[0], options(in, out));
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    detail::reference_attention_varlen(in[0], in[1], in[2], in[3], in[4], out[0], options(in, out));
  };
  problem = solved(std::move(problem));
  double longest = 0;
  for (std::size_t i = 1; i < packing.keys.size(); ++i)
    longest = std::max(longest, packing.keys[i] - packing.keys[i - 1]);
  set_slack(problem, setup, static_cast<Index>(longest));
  return problem;
}

Problem paged_problem(ElementType type, const Values& q, const PagedCache& cache,
                      AttentionSetup setup) {
  Problem problem;
  problem.operation = "attention_paged";
  problem.inputs = {{"q", type, q},
                    {"k_pages", type, cache.k},
                    {"v_pages", type, cache.v},
                    {"page_table", cache.table_type, cache.table}};
  setup.kv_lengths = cache.lengths;
  const Index capacity = cache.table.ref().extent(-1) * cache.k.extents[2];
  Dims in_order = detail::without_last(cache.table.extents);
  for (const Index extent : Dims{1, capacity, cache.v.extents[3]}) in_order.push_back(extent);
  const TensorRef values = cache.v.ref().with_layout(in_order, in_order);
  const auto options =
      add_options(problem, setup, attention_extents(q.ref(), values, values), not_a_number);
  const auto with_arguments = [=](const auto& call, const Inputs& in, const Outputs& out) {
    AttentionOptions rest = options(in, out);
    const TensorRef lengths = *std::exchange(rest.kv_lengths, std::nullopt);
    call(in[0], in[1], in[2], in[3], lengths, out[0], rest);
  };
  problem.call = [=](const detail::Executor& executor, const Inputs& in, const Outputs& out) {
    with_arguments(std::bind_front(detail::attention_paged, executor), in, out);
  };
  problem.reference = [=](const Inputs& in, const Outputs& out) {
    with_arguments(detail::reference_attention_paged, in, out);
  };
  problem = solved(std::move(problem));
  set_slack(problem, setup, capacity);
  return problem;
}

AttentionSetup with_general_options(AttentionSetup setup, const Dims& scores) {
  setup.softcap = 3;
  setup.bias = uniform(scores, 2);
  setup.mask = random_mask(scores);
  setup.dropout = {.p = 0.25, .seed = 7};
  return setup;
}

std::vector<double> offsets_for(const std::vector<Index>& lengths, Index first) {
  std::vector<double> offsets = {static_cast<double>(first)};
  for (const Index length : lengths)
    offsets.push_back(offsets.back() + static_cast<double>(length));
  return offsets;
}

}  // namespace quern::test
