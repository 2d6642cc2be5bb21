// The configurations that the sweep tries. Each is named as its entry in a tuning table would be.
#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "backends/select.hpp"
#include "bench/contest.hpp"
#include "bench/space.hpp"

namespace quern::bench {

using Backend = detail::BackendFor<Space>;
using Candidates = std::vector<Contender>;

// Those that can do a contest's work on tensors like `t`. A host has none.
Candidates softmax_candidates(const Tensors& t);
Candidates norm_candidates(const Tensors& t, bool centred);
Candidates permute_candidates(const Tensors& t, const Dims& order);

/// `visit.operator()<T>()` for bfloat16, float or double. float16 shares the first one's tiles.
template <class Visit>
Candidates with_swept_type([[maybe_unused]] ElementType type, [[maybe_unused]] const Visit& visit) {
  if constexpr (on_gpu) {
    if (type == ElementType::bfloat16) return visit.template operator()<bfloat16>();
    if (type == ElementType::float32) return visit.template operator()<float>();
    return visit.template operator()<double>();
  } else {
    return {};
  }
}

/// Such as `RowTile{8, 1, 128}`.
template <class... Fields>
std::string entry(const char* type, const Fields&... fields) {
  std::ostringstream text;
  const char* separator = "{";
  text << type;
  ((text << std::exchange(separator, ", ") << fields), ...);
  text << "}";
  return text.str();
}

inline std::string entry_of(const detail::LineTile& tile) {
  return entry("", tile.threads, tile.packs, tile.resident_teams);
}

}  // namespace quern::bench
