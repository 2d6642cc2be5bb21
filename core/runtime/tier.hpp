// A back end may have a second tier of matrix kernels, as its member `Warpgroups`.
// They take only operands with packed rows.
#pragma once

namespace quern::detail {

struct NoWarpgroups {
  /// Whether the instance's device can run them.
  static bool run_on(const auto& /*exec*/) { return false; }

  static void enqueue(const auto&... /*arguments*/) {}
};

template <class Backend>
concept HasWarpgroups = requires {
  typename Backend::Warpgroups;
};

template <class Backend>
struct WarpgroupsOf : NoWarpgroups {};

template <HasWarpgroups Backend>
struct WarpgroupsOf<Backend> : Backend::Warpgroups {};

}  // namespace quern::detail
