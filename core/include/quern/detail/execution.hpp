// From a Kokkos execution-space instance, given or implied, to the library's `Executor`.
#pragma once

#include <stdexcept>
#include <type_traits>
#include <variant>

#include <Kokkos_Core.hpp>

#include <quern/detail/entry_points.hpp>
#include <quern/tensor_ref.hpp>

namespace quern::detail {

/// An instance whose space is known only at run time.
using AnyInstance = WithSpaces<std::variant>;

template <class Exec>
concept Instance = Kokkos::is_execution_space_v<Exec> || std::is_same_v<Exec, AnyInstance>;

template <class Space>
inline constexpr Memory memory_reached_by =
    Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible ? Memory::host
                                                                     : Memory::device;

template <class Space>
Executor executor_of(const Space& exec) {
  static_assert(std::is_constructible_v<WithSpaces<PointerToOneOf>, const Space*>,
                "quern was not built for this execution space: configure it with no "
                "Kokkos_ENABLE_* flag, or add this space's");
  return {&exec, memory_reached_by<Space>};
}

inline Executor executor_of(const AnyInstance& any) {
  return std::visit([](const auto& exec) { return executor_of(exec); }, any);
}

/// The default instance of the best space that reaches `memory`. If none does, the call that
/// receives this one refuses the tensor.
template <std::size_t Choice = 0>
AnyInstance best_instance_for(Memory memory) {
  using Space = std::variant_alternative_t<Choice, AnyInstance>;
  if constexpr (Choice + 1 < std::variant_size_v<AnyInstance>) {
    if (memory != Memory::shared && memory != memory_reached_by<Space>) {
      return best_instance_for<Choice + 1>(memory);
    }
  }
  return Space();
}

/// Where a call without an instance runs.
template <Tensor Output>
auto default_instance(const Output& output) {
  if (!Kokkos::is_initialized()) throw std::logic_error("quern: Kokkos is not initialised");
  if constexpr (Kokkos::is_view_v<Output>) {
    return typename Output::execution_space();
  } else {
    return best_instance_for(output.memory());
  }
}

}  // namespace quern::detail
