// Dropout as its definition.
#pragma once

#include <cmath>
#include <cstdint>

#include <quern/options.hpp>

#include "backends/serial/elements.hpp"
#include "backends/serial/philox.hpp"

namespace quern::detail::serial {

/// What dropout multiplies the element by that comes `position`th in row-major order.
inline Wide dropout_factor(const Dropout& dropout, std::uint64_t position) {
  if (dropout.p == 0) return 1;
  if (dropout.p == 1) return 0;
  const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  const auto high = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); };
  const std::uint64_t seed = dropout.seed.value_or(0);
  const std::uint64_t offset = dropout.offset ? integer_at(*dropout.offset, {}) : 0;
  const std::uint32_t word =
      philox({low(position / 4), high(position / 4), low(offset), high(offset)},
             {low(seed), high(seed)})[position % 4];
  return word >= std::floor(std::ldexp(dropout.p, 32)) ? 1 / (1 - Wide{dropout.p}) : 0;
}

}  // namespace quern::detail::serial
