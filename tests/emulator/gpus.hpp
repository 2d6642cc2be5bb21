// Back ends that run the GPU kernels on the host, with a real GPU's atoms, tiles and limits.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>

#include <Kokkos_Core.hpp>

#include "backends/cuda/atom.hpp"
#include "backends/cuda/tuning.hpp"
#include "backends/hip/atom.hpp"
#include "backends/hip/tuning.hpp"
#include "backends/portable/math.hpp"
#include "backends/portable/memory.hpp"
#include "tests/emulator/instructions.hpp"
#include "tests/emulator/team.hpp"

namespace quern::emulator {

template <int Width>
struct Subgroup {
  static constexpr int subgroup_width = Width;

  template <class Real, bool Relative>
  struct Shuffle {
    static void run(const auto& lane) {
      for (int i = 0; i < Width; ++i) {
        lane(i).received = lane(Relative ? i ^ lane(i).source : lane(i).source).given;
      }
    }

    static Real exchange(Real value, int source) {
      if (source < 0 || source >= Width) fail("a shuffle from beyond the subgroup");
      Shuffle own{value, source};
      together(own);
      return own.received;
    }

    Real given;
    int source;
    Real received = 0;
  };

  template <class Real>
  static Real shuffle(Real value, int lane) {
    return Shuffle<Real, false>::exchange(value, lane);
  }

  template <class Real>
  static Real shuffle_xor(Real value, int mask) {
    return Shuffle<Real, true>::exchange(value, mask);
  }
};

/// As on a GPU, a misaligned pack is a fault. Staging is asynchronous, as on the GPUs that can.
struct Transfers : detail::portable::WideTransfers {
  template <int Width, class T>
  static detail::Pack<T, Width> load(const T* source) {
    require_aligned<Width>(source);
    return detail::portable::Transfers::load<Width>(source);
  }

  template <int Width, class T>
  static void store(T* target, const detail::Pack<T, Width>& pack) {
    require_aligned<Width>(target);
    detail::portable::Transfers::store(target, pack);
  }

  template <class T>
  static void stage(T* target, const T* source, int count) {
    require_aligned<detail::pack_width<T>>(target);
    require_aligned<detail::pack_width<T>>(source);
    start_copy(target, source, count * sizeof(T), detail::pack_bytes);
  }

  static void commit_staging() { commit_copies(); }

  template <int Pending>
  static void await_staging() {
    await_copies(Pending);
  }

 private:
  template <int Width, class T>
  static void require_aligned(const T* pointer) {
    if (detail::misalignment<Width>(pointer) != 0) fail("a misaligned pack");
  }
};

struct Team {
  Index rank() const { return team; }
  int thread() const { return member; }
  static void barrier() { emulator::barrier(); }

  Index team;
  int member;
};

template <int Width, std::size_t ScratchBytes>
struct Gpu : Subgroup<Width>, detail::portable::Math, Transfers {
  /// So few that small tests take large tiles too.
  static int processors(const auto& /*exec*/) { return 2; }

  template <class Space, class Kernel>
  static void launch(const Space& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    using Scratch = typename Kernel::Scratch;
    static_assert(sizeof(Scratch) <= ScratchBytes, "the kernel needs too much scratch");
    static_assert(Kernel::threads <= 1024 && Kernel::threads % Width == 0);

    std::uint64_t event = 0;
    Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
    const auto scratch = std::make_unique<Scratch>();
    for (Index rank = 0; rank < teams; ++rank) {
      std::memset(static_cast<void*>(scratch.get()), 0xff, sizeof(Scratch));  // NaN in every type
      run_team(Kernel::threads, Width, [&](int thread) { kernel(Team{rank, thread}, *scratch); });
    }
    Kokkos::Tools::endParallelFor(event);
  }
};

/// NVIDIA, with the scratch of the smallest from Ampere on.
struct Ampere : Gpu<32, 99 << 10>, PtxInstructions {
  template <class T>
  using Atom = detail::cuda::Atom<Ampere, T>;
  template <class T>
  using Tuning = detail::cuda::Tuning<T>;
};

/// AMD's gfx90a and gfx942.
struct Cdna : Gpu<64, 64 << 10>, CdnaInstructions {
  template <class T>
  using Atom = detail::hip::Atom<Cdna, T>;
  template <class T>
  using Tuning = detail::hip::Tuning<T>;
};

}  // namespace quern::emulator

namespace quern::detail {

/// In place of backends/select.hpp.
template <class Space>
using BackendFor = emulator::QUERN_EMULATED_GPU;

}  // namespace quern::detail
