// What a host kernel hands to the threads, and what each of them brings to it.
#pragma once

#include <cstddef>

#include <quern/dims.hpp>

namespace quern::detail::openmp {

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

/// Does the tasks from one number up to another.
using Work = Callback<Index, Index, Scratch&>;

}  // namespace quern::detail::openmp
