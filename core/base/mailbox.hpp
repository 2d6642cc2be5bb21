#pragma once

#include <cstdint>

#include "core/base/pack.hpp"

namespace quern::detail {

/// What a back end needs for one exchange within a cluster. It lies in scratch, at the same place
/// in every team.
struct alignas(pack_bytes) Mailbox {
  std::uint64_t state;
};

}  // namespace quern::detail
