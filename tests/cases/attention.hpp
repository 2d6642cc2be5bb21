// Problems of attention. Their tensors are in the order of the arguments and the options' fields.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "tests/harness/paged_cache.hpp"
#include "tests/harness/problem.hpp"

namespace quern::test {

inline constexpr std::array<Causal, 3> causalities = {Causal::none, Causal::top_left,
                                                      Causal::bottom_right};

/// `AttentionOptions`, with values for tensors. A `wide` bias is float beside 16-bit data.
struct AttentionSetup {
  std::optional<double> scale = std::nullopt;
  Causal causal = Causal::none;
  Window window = {};
  double softcap = 0;
  std::optional<Values> bias = std::nullopt;
  std::optional<Values> mask = std::nullopt;
  std::optional<Values> kv_lengths = std::nullopt;
  DropoutSetup dropout = {};
  bool lse = false;
  Precision precision = Precision::full;
  bool wide_bias = false;
  ElementType length_type = ElementType::int32;
};

/// The offsets of packed sequences.
struct Packing {
  std::vector<double> queries;
  std::vector<double> keys;
  ElementType query_type = ElementType::int32;
  ElementType key_type = ElementType::int64;
};

Problem attention_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                          const AttentionSetup& setup = {});

/// The outputs hold a number before, which shows whether a token was written.
Problem varlen_problem(ElementType type, const Values& q, const Values& k, const Values& v,
                       const Packing& packing, const AttentionSetup& setup = {});

/// The cache's lengths are the input `kv_lengths`, in the place of that option.
Problem paged_problem(ElementType type, const Values& q, const PagedCache& cache,
                      AttentionSetup setup = {});

/// At the default scale the scores spread over a few units, so that the weights differ widely.
inline Problem random_attention(ElementType type, const Dims& q, const Dims& k, const Dims& v,
                                const AttentionSetup& setup = {}) {
  return attention_problem(type, uniform(q, 2), uniform(k, 2), uniform(v), setup);
}

inline Problem random_head(ElementType type, Index queries, Index keys, Index dim,
                           const AttentionSetup& setup = {}) {
  return random_attention(type, {queries, dim}, {keys, dim}, {keys, dim}, setup);
}

/// `setup` with every option that only the general kernels take, for scores of these extents.
AttentionSetup with_general_options(AttentionSetup setup, const Dims& scores);

/// The offsets of sequences of these lengths, one after another from `first` on.
std::vector<double> offsets_for(const std::vector<Index>& lengths, Index first = 0);

/// Value row `j` is all `j`.
inline Values numbered_rows(Index keys, Index dim) {
  return tabulated({keys, dim}, [](const Dims& i) { return double(i[0]); });
}

/// Output row `i` is all `rows[i]`.
inline std::vector<double> rows_of(const std::vector<double>& rows, Index dim) {
  return expanded({{rows.size(), 1}, rows}, {rows.size(), dim}).elements;
}

}  // namespace quern::test
