// The reference's own random numbers for dropout.
#pragma once

#include <array>
#include <cstdint>

namespace quern::detail::serial {

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
inline std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter,
                                           std::array<std::uint32_t, 2> key) {
  const auto high = [](std::uint32_t a, std::uint32_t b) {
    return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
  };
  constexpr std::uint32_t first = 0xD2511F53;
  constexpr std::uint32_t second = 0xCD9E8D57;
  for (int round = 0; round < 10; ++round) {
    counter = {high(second, counter[2]) ^ counter[1] ^ key[0], second * counter[2],
               high(first, counter[0]) ^ counter[3] ^ key[1], first * counter[0]};
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return counter;
}

}  // namespace quern::detail::serial
