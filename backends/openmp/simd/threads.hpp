// All that the SIMD kernels know of Kokkos: the threads of the caller's instance, their scratch,
// and its workspace.
#pragma once

#include <cstddef>

#include <quern/dims.hpp>

#include "core/runtime/schedule.hpp"

namespace quern::detail::simd {

inline constexpr Index cache_line = 64;

/// A thread's own memory, with arbitrary contents. Every kernel gets the same amount, so that
/// it is allocated once; pages that no kernel touches cost nothing.
struct alignas(2 * cache_line) Scratch {
  template <class Buffers>
  Buffers& as() {
    static_assert(sizeof(Buffers) <= sizeof(Scratch) && alignof(Buffers) <= alignof(Scratch));
    return *reinterpret_cast<Buffers*>(bytes);
  }

  std::byte bytes[7 << 20];
};

/// A function that outlives this reference to it.
template <class... Arguments>
class Callback {
 public:
  template <class Function>
  Callback(const Function& function)
      : function_(&function), call_([](const void* erased, Arguments... arguments) {
          (*static_cast<const Function*>(erased))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(function_, arguments...); }

 private:
  const void* function_;
  void (*call_)(const void*, Arguments...);
};

class Threads {
 public:
  /// Does the tasks from one number up to another.
  using Work = Callback<Index, Index, Scratch&>;

  virtual Index count() const = 0;

  /// Shares out `tasks` tasks, as one Kokkos kernel. No result may depend on which thread takes
  /// which. `nanoseconds` is roughly what one core would need for all.
  virtual void share(const Label& label, Index tasks, double nanoseconds, Work work) const = 0;

  /// Calls `use` with that much of the instance's workspace, aligned to a cache line.
  virtual void with_workspace(Index bytes, Callback<void*> use) const = 0;

 protected:
  ~Threads() = default;
};

}  // namespace quern::detail::simd
