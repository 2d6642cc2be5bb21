// A stable radix sort of a slab's keys. A task is a stretch of them: one launch counts its digits,
// and the next moves its keys.
#pragma once

#include <algorithm>
#include <utility>

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector/vector.hpp"
#include "core/patterns/segments/keys.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

class SlabSorter {
  static constexpr int digit_bits = 11;

 public:
  static Index bytes_for(const Threads& threads, int length) {
    return 2 * Index{sizeof(Key)} * length + (threads.count() << digit_bits) * Index{sizeof(int)};
  }

  SlabSorter(const Threads& threads, const Segments& problem, int length, void* workspace)
      : threads_(threads),
        problem_(problem),
        keys_(static_cast<Key*>(workspace)),
        spare_(keys_ + length),
        counts_(reinterpret_cast<int*>(spare_ + length)) {}

  const Key* sort(EntrySlab slab) {
    const Index stretches = min(threads_.count(), divide_up(slab.count, 4096));
    const auto share = [&](Callback<int, int, int*> visit) {
      const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
        for (Index i = first; i < last; ++i) {
          visit(static_cast<int>(slab.count * i / stretches),
                static_cast<int>(slab.count * (i + 1) / stretches), counts_ + (i << digit_bits));
        }
      };
      threads_.share({problem_.operation, "sort"}, stretches, slab.count, work);
    };
    const bool is_short = slab.count <= 64;
    share([&](int first, int last, int* /*counts*/) {
      for (int i = first; i < last; ++i) keys_[i] = slab.key_of(problem_, i);
      if (is_short) std::sort(keys_ + first, keys_ + last);
    });

    const Digits digits(problem_.rows - 1, slab.count < 4096 ? 8 : digit_bits);
    for (int pass = 0; pass < digits.passes && !is_short; ++pass, std::swap(keys_, spare_)) {
      share([=, from = keys_](int first, int last, int* counts) {
        std::fill_n(counts, 1 << digits.bits, 0);
        for (int i = first; i < last; ++i) ++counts[digits.of(from[i], pass)];
      });
      int total = 0;
      for (int digit = 0; digit < 1 << digits.bits; ++digit) {
        for (Index i = 0; i < stretches; ++i)
          total += std::exchange(counts_[(i << digit_bits) + digit], total);
      }
      share([=, from = keys_, to = spare_](int first, int last, int* places) {
        for (int i = first; i < last; ++i) to[places[digits.of(from[i], pass)]++] = from[i];
      });
    }
    return keys_;
  }

 private:
  const Threads& threads_;
  const Segments& problem_;
  Key* keys_;
  Key* spare_;
  int* counts_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
