// Scatters narrow rows, or rows that lie side by side, with no sort. A task adds a stretch of the
// entries, in a few columns, to a tally of its own in the workspace: a table of doubles. A second
// launch adds the tallies to the table, which is rounded once.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "backends/openmp/simd/threads.hpp"
#include "backends/openmp/simd/vector/vector.hpp"
#include "core/patterns/segments/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
class TalliedScatter {
  static constexpr Index widest = 4;
  static constexpr double untouched = -0.0;  ///< which changes no sum

  /// Some columns, with their offsets.
  struct Band {
    std::array<Offsets<2>, widest> columns;
    Index count;
  };

 public:
  TalliedScatter(const Threads& threads, const Segments& problem)
      : threads_(threads),
        problem_(problem),
        width_(min(problem.columns.count, widest)),
        bands_(divide_up(problem.columns.count, width_)),
        stretches_(std::clamp(problem.entries.count / max(problem.rows, 8192), Index{1},
                              divide_up(threads.count(), bands_))) {}

  bool fits() const { return stretches_ * tally_bytes() <= workspace_limit(); }

  /// The tallies cost in proportion to the table, and a sort to the list.
  bool is_preferred() const {
    const bool is_narrow = problem_.columns.count <= 2 * widest || problem_.has_finest_entries();
    return is_narrow && problem_.rows <= 8 * problem_.entries.count;
  }

  /// The bands go in waves, whose tallies the cache can keep if any can.
  void run() const {
    const Index room = min(max(threads_.count() * tally_bytes(), 1 << 20), workspace_limit());
    const Index at_once = std::clamp(room / (stretches_ * tally_bytes()), Index{1}, bands_);
    threads_.with_workspace(at_once * stretches_ * tally_bytes(), [&](void* workspace) {
      for (Index first = 0; first < bands_; first += at_once)
        run_wave(first, min(at_once, bands_ - first), static_cast<double*>(workspace));
    });
  }

 private:
  Index tally_size() const { return in_whole(problem_.rows * width_, cache_line); }
  Index tally_bytes() const { return tally_size() * Index{sizeof(double)}; }

  Band band_at(Index number) const {
    Band band{{}, min(width_, problem_.columns.count - number * width_)};
    for (Index i = 0; i < band.count; ++i) band.columns[i] = problem_.columns[number * width_ + i];
    return band;
  }

  void run_wave(Index first_band, Index bands, double* tallies) const {
    const auto share = [&](const char* name, Index parts, Index extent, const auto& visit) {
      const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
        for (Index task = first; task < last; ++task) {
          const Index part = task % parts;
          visit(band_at(first_band + task / parts), part, extent * part / parts,
                extent * (part + 1) / parts, tallies + task / parts * stretches_ * tally_size());
        }
      };
      threads_.share({problem_.operation, name}, bands * parts, double(bands * width_ * extent),
                     work);
    };
    share("tallied", stretches_, problem_.entries.count,
          [&](const Band& band, Index stretch, Index first, Index last, double* own) {
            double* const tally = own + stretch * tally_size();
            std::fill_n(tally, tally_size(), untouched);
            add_entries(band, first, last, tally);
          });
    share("totals", divide_up(problem_.rows, 4096), problem_.rows,
          [&](const Band& band, Index /*part*/, Index first, Index last, const double* own) {
            add_tallies(band, first, last, own);
          });
  }

  /// With a loop of its own for each width.
  template <Index Width = widest>
  HWY_NOINLINE void add_entries(const Band band, Index first, Index last, double* tally) const {
    if constexpr (Width > 1) {
      if (band.count < Width) return add_entries<Width - 1>(band, first, last, tally);
    }
    const Integers indices = problem_.indices;
    const Axis<2> line = problem_.entries.axes[0];
    while (first < last) {
      const Offsets<2> start = problem_.entries[first];
      const Index count = min(last - first, line.extent - first % line.extent);
      const T* entry = static_cast<const T*>(problem_.list) + start[1];
      for (Index n = 0; n < count; ++n, entry += line.strides[1]) {
        double* const sums = tally + indices[start[0] + n * line.strides[0]] * Width;
        HWY_UNROLL(4)
        for (Index i = 0; i < Width; ++i)
          sums[i] += static_cast<RealOf<T>>(entry[band.columns[i][1]]);
      }
      first += count;
    }
  }

  HWY_NOINLINE void add_tallies(const Band& band, Index first, Index last,
                                const double* tallies) const {
    const Index size = tally_size();
    for (Index i = 0; i < band.count; ++i) {
      T* const column = static_cast<T*>(problem_.table) + band.columns[i][0];
      for (Index row = first; row < last; ++row) {
        double sum = untouched;
        for (Index stretch = 0; stretch < stretches_; ++stretch)
          sum += tallies[stretch * size + row * band.count + i];
        // A row that no index names is not written, and a branch on that would often be
        // mispredicted.
        T unused;
        T* const targets[] = {&unused, column + row * problem_.row_stride};
        const bool is_named =
            std::bit_cast<std::uint64_t>(sum) != std::bit_cast<std::uint64_t>(untouched);
        *targets[is_named] = static_cast<T>(static_cast<RealOf<T>>(*targets[1]) + sum);
      }
    }
  }

  const Threads& threads_;
  const Segments& problem_;
  Index width_;  ///< of a band
  Index bands_;
  Index stretches_;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
