// The primitives for NVIDIA GPUs from Ampere on. backends/portable states what each must do.
#pragma once

#include <type_traits>

#include "backends/cuda/atom.hpp"
#include "backends/cuda/launch.hpp"
#include "backends/cuda/math.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/subgroup.hpp"
#include "backends/cuda/tuning.hpp"
#include "backends/portable/atom.hpp"

namespace quern::detail::cuda {

struct Backend : Subgroup, Math, Transfers, Launcher {
  template <class T>
  using Atom =
      std::conditional_t<sizeof(T) == 2, MmaAtom<T>,
                         portable::FmaAtom<Backend, T, 4, 2, pack_width<T>, pack_width<T>>>;

  template <class T>
  using Tuning = cuda::Tuning<T>;
};

}  // namespace quern::detail::cuda
