// A back end may have a second tier of matrix kernels for 16-bit types, as its member `Warpgroups`.
// They take only operands with packed rows.
#pragma once

namespace quern::detail {

struct NoWarpgroups {
  /// Whether the instance's device can run them.
  static bool run_on(const auto& /*exec*/) { return false; }

  static void enqueue(const auto&... /*arguments*/) {}
};

template <class Backend, class T>
struct WarpgroupsOf : NoWarpgroups {};

template <class Backend, class T>
requires(sizeof(T) == 2 && requires {
  typename Backend::Warpgroups;
}) struct WarpgroupsOf<Backend, T> : Backend::Warpgroups {
};

}  // namespace quern::detail
