// Back ends that run the GPU kernels on the host, with a real GPU's atoms, tiles and limits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <vector>

#include <Kokkos_Core.hpp>

#include "backends/cuda/atom.hpp"
#include "backends/cuda/tuning.hpp"
#include "backends/hip/atom.hpp"
#include "backends/hip/tuning.hpp"
#include "backends/portable/launch.hpp"
#include "backends/portable/math.hpp"
#include "backends/portable/memory.hpp"
#include "core/base/mailbox.hpp"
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
      return together(Shuffle{value, source}).received;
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

  struct Vote {
    static void run(const auto& lane) {
      std::uint64_t all = 0;
      for (int i = 0; i < Width; ++i) all |= std::uint64_t{lane(i).holds} << i;
      for (int i = 0; i < Width; ++i) lane(i).all = all;
    }

    bool holds;
    std::uint64_t all = 0;
  };

  static std::uint64_t ballot(bool holds) { return together(Vote{holds}).all; }
  static bool any(bool holds) { return ballot(holds) != 0; }

  static void subgroup_barrier() { ballot(true); }

  static int afresh(int value) { return value; }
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

  template <int Width, class T>
  static void store_global(T* target, const detail::Pack<T, Width>& pack) {
    store(target, pack);
  }

  template <class T>
  static void stage(T* target, const T* source, int count) {
    require_aligned<detail::pack_width<T>>(target);
    require_aligned<detail::pack_width<T>>(source);
    start_copy(target, source, count * sizeof(T), detail::pack_bytes);
  }

  template <class T>
  static void stage_if(bool wanted, T* target, const T* source) {
    stage(target, wanted ? source : target, wanted ? detail::pack_width<T> : 0);
  }

  template <class T>
  static void stage_element(bool wanted, T* target, const T* source) {
    start_copy(target, source, wanted ? sizeof(T) : 0, sizeof(T));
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
  Index rank_afresh() const { return team; }
  int thread_afresh() const { return member; }
  static void barrier() { emulator::barrier(); }
  static void await_inputs() {}

  Index team;
  int member;
};

/// One team's scratch. It is exactly as long as asked, so that AddressSanitizer guards its end.
class ScratchBlock {
 public:
  explicit ScratchBlock(Index bytes)
      : bytes_(bytes), data_(static_cast<std::byte*>(::operator new(bytes, alignment))) {
    spoil();
  }

  std::byte* data() const { return data_.get(); }
  void spoil() const { std::fill_n(data(), bytes_, std::byte{0xff}); }  // NaN in every type

 private:
  static constexpr std::align_val_t alignment{128};
  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data, alignment); }
  };

  Index bytes_;
  std::unique_ptr<std::byte, Free> data_;
};

/// Of each team of the running cluster.
inline std::vector<ScratchBlock>& cluster_scratch() {
  thread_local std::vector<ScratchBlock> teams;
  return teams;
}

template <class Scratch>
concept OfAttention = requires(Scratch scratch) {
  scratch.walk;
}
|| requires { typename Scratch::Keys; }
|| requires(Scratch scratch) { scratch.others; };

/// Every device of its kind has `ScratchBytes`. Attention asks whether this one has `MostBytes`.
template <int Width, Index ScratchBytes, Index MostBytes, int LargestCluster>
struct Gpu : Subgroup<Width>, detail::portable::Math, Transfers {
  static constexpr bool runs_on_host = false;
  static constexpr bool has_clusters = LargestCluster > 1;

  /// The mailbox counts the bytes still to come. On hardware a wrong count would hang.
  static void open(detail::Mailbox& mailbox, int bytes, int thread) {
    if (thread == 0) mailbox.state = bytes;
    cluster_barrier();
  }

  template <class Value>
  static void send(detail::Mailbox& mailbox, int team, Value* own, const Value& value) {
    *in_team(team, own) = value;
    in_team(team, &mailbox)->state -= sizeof value;
  }

  static void receive(detail::Mailbox& mailbox) {
    cluster_barrier();
    if (mailbox.state != 0) fail("a mailbox got other than the bytes that it expected");
  }

  /// So few that small tests take large tiles too.
  static int processors(const auto& /*exec*/) { return 2; }
  static Index most_scratch(const auto& /*exec*/) { return 48 << 10; }
  static Index largest_scratch(const auto& /*exec*/) { return MostBytes; }
  static int largest_cluster(const auto& /*exec*/) { return LargestCluster; }

  template <class Space>
  static auto allocator_of(const Space& /*exec*/) {
    return detail::portable::KokkosAllocator<Space>(0);
  }

  template <class Space, class Kernel>
  static void launch(const Space& exec, const std::string& label, Index teams,
                     const Kernel& kernel) {
    using Scratch = typename Kernel::Scratch;
    constexpr Index room = OfAttention<Scratch> ? MostBytes : ScratchBytes;
    static_assert(sizeof(Scratch) <= room, "the kernel needs too much scratch");
    const detail::TeamShape shape = detail::shape_of(kernel);
    if (shape.scratch_bytes > room || shape.threads > detail::min(Kernel::threads, 1024) ||
        shape.threads % Width != 0 || shape.cluster > LargestCluster ||
        teams % shape.cluster != 0) {
      throw std::logic_error("emulator: the GPU cannot launch " + label);
    }

    std::uint64_t event = 0;
    Kokkos::Tools::beginParallelFor(label, Kokkos::Tools::Experimental::device_id(exec), &event);
    cluster_scratch().clear();
    for (int team = 0; team < shape.cluster; ++team) {
      cluster_scratch().emplace_back(shape.scratch_bytes);
    }
    for (Index first = 0; first < teams; first += shape.cluster) {
      const auto body = [&](int number) {
        const int team = number / shape.threads;
        kernel(Team{first + team, number % shape.threads},
               *reinterpret_cast<Scratch*>(scratch_of(team)));
      };
      run_cluster(shape.cluster, shape.threads, Width, body,
                  [&](int team) { cluster_scratch()[team].spoil(); });
    }
    Kokkos::Tools::endParallelFor(event);
  }

 private:
  static std::byte* scratch_of(int team) { return cluster_scratch().at(team).data(); }

  template <class T>
  static T* in_team(int team, T* own) {
    const auto distance = reinterpret_cast<std::byte*>(own) - scratch_of(running_team());
    return reinterpret_cast<T*>(scratch_of(team) + distance);
  }
};

/// NVIDIA from Ampere on, with Hopper's largest scratch and its clusters.
struct Ampere : Gpu<32, 99 << 10, 227 << 10, 8>, PtxInstructions {
  template <class T, detail::AtomKind Kind>
  using Atom = detail::cuda::Atom<Ampere, T, Kind>;
  template <class T>
  using Tuning = detail::cuda::Tuning<T>;
};

/// Of AMD's 64 KiB, Kokkos keeps 8 bytes for each thread.
template <int Width>
struct Amd : Gpu<Width, 55 << 10, 55 << 10, 1>, CdnaInstructions {
  static constexpr bool has_mfma = Width == 64;
  static constexpr bool mfma_flushes_subnormals = has_mfma;

  template <class T, detail::AtomKind>
  using Atom = detail::hip::Atom<Amd, T>;
  template <class T>
  using Tuning = detail::hip::Tuning<T, Width>;
};

using Cdna = Amd<64>;  ///< gfx90a, which is the stricter of it and gfx942
using Rdna = Amd<32>;  ///< gfx1100

}  // namespace quern::emulator

namespace quern::detail {

/// In place of backends/select.hpp.
template <class Space>
using BackendFor = emulator::QUERN_EMULATED_GPU;

}  // namespace quern::detail
