// Fills an `OperandTile` from lines that are contiguous but start anywhere. The aligned packs that
// cover a line are staged as they are. When they have arrived, each thread shifts its own into
// place, with its neighbour's help. Nothing before a matrix or after a line is read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/base/tuning.hpp"
#include "core/tile/operand_tile.hpp"

namespace quern::detail {

constexpr MatmulTile shifting(MatmulTile tile) {
  tile.shifts = true;
  return tile;
}

/// The pack that begins `lead % Width` elements into `low`, and goes on in `high`.
template <class T, int Width>
QUERN_INLINE Pack<T, Width> straddling(const Pack<T, Width>& low, const Pack<T, Width>& high,
                                       int lead) {
  constexpr int per_word = Pack<T, Width>::per_word;
  constexpr int count = Width / per_word;
  std::remove_cvref_t<decltype(low.words[0])> words[2 * count];
  QUERN_UNROLL
  for (int i = 0; i < 2 * count; ++i) words[i] = i < count ? low.words[i] : high.words[i - count];
  // One choice for each bit of the lead, as registers cannot be indexed.
  QUERN_UNROLL
  for (int step = count / 2; step > 0; step /= 2) {
    QUERN_UNROLL
    for (int i = 0; i < count + step; ++i) {
      words[i] = (lead & step * per_word) != 0 ? words[i + step] : words[i];
    }
  }
  Pack<T, Width> pack;
  QUERN_UNROLL
  for (int i = 0; i < count; ++i) {
    pack.words[i] = words[i];
    if constexpr (per_word == 2) {
      const std::uint64_t pair = std::uint64_t{words[i + 1]} << 32 | words[i];
      pack.words[i] = static_cast<std::uint32_t>(pair >> (lead & 1) * 16);
    }
  }
  return pack;
}

/// An `OperandTile`, with room for one more pack after each row.
template <class Tile>
struct OverhangingTile : Tile {
  using T = typename Tile::Element;

  alignas(pack_bytes) T ends[Tile::rows][pack_width<T>];
};

/// As a `Stager`, for such a tile at the outer index 0.
template <class Tile, int Threads>
class ShiftingStager {
  using Backend = typename Tile::Backend;
  using T = typename Tile::Element;
  static constexpr int width = pack_width<T>;
  static constexpr int lanes = Tile::cols / width;  ///< threads on one row
  static constexpr int rows_at_once = Threads / lanes;
  static_assert(lanes <= Backend::subgroup_width && Tile::rows % rows_at_once == 0);

 public:
  /// For a `part` of a `whole` operand.
  QUERN_INLINE ShiftingStager(const Matrix<const T>& part, const Matrix<const T>& whole)
      : lines_(lines_of(part)),
        lowest_(whole.data + min((lines_of(whole).rows - 1) * lines_.row_stride, 0)) {}

  QUERN_INLINE void stage(Tile& tile, int /*outer*/, int deep, unsigned thread) const {
    const auto lines = from(deep);
    const int rows = clamp_to(lines.rows, Tile::rows);
    const Own own(thread);
    const T* first = lines.data + own.row * lines.row_stride + own.col;
    const T* const lowest = lines.data + min((rows - 1) * lines.row_stride, 0);
    if (lines.cols < Tile::cols + width || lowest < lowest_ + width) {
      return stage_edge(tile, first, rows, clamp_to(lines.cols, Tile::cols), own);
    }
    QUERN_UNROLL
    for (int down = 0; down < Tile::rows; down += rows_at_once) {
      const T* const aligned = pack_around(first);
      const bool is_present = down + own.row < rows;
      Backend::stage_if(is_present, own.place_in(tile, down), aligned);
      if (own.is_last()) Backend::stage_if(is_present, tile.ends[down + own.row], aligned + width);
      first += rows_at_once * lines.row_stride;
    }
  }

  /// Once this thread's copies have been awaited. A team barrier then shows the tile to the others.
  QUERN_INLINE void shift(Tile& tile, int deep, unsigned thread) const {
    const auto lines = from(deep);
    const Own own(thread);
    const auto neighbour = static_cast<int>((thread + 1) % Backend::subgroup_width);
    const auto step = static_cast<int>(lines.row_stride & (width - 1));
    const int lead = misalignment<width>(lines.data) + own.row * step;
    constexpr int turns = Tile::rows / rows_at_once;
    Pack<T, width> packs[turns];
    QUERN_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      packs[turn] = Backend::template load<width>(own.place_in(tile, turn * rows_at_once));
    }
    const auto shift_row = [&](int turn) {
      const int down = turn * rows_at_once;
      Pack<T, width> next = packs[turn];
      QUERN_UNROLL
      for (auto& word : next.words) word = Backend::shuffle(word, neighbour);
      if (own.is_last()) next = Backend::template load<width>(tile.ends[down + own.row]);
      Backend::store(own.place_in(tile, down), straddling(packs[turn], next, lead + down * step));
    };
    shift_row(0);
    if (lines.rows <= rows_at_once) return;
    QUERN_UNROLL
    for (int turn = 1; turn < turns; ++turn) shift_row(turn);
  }

 private:
  /// A thread's first pack.
  struct Own {
    QUERN_INLINE explicit Own(unsigned thread)
        : row(static_cast<int>(thread / lanes)), col(static_cast<int>(thread % lanes) * width) {}

    QUERN_INLINE bool is_last() const { return col + width == Tile::cols; }
    QUERN_INLINE T* place_in(Tile& tile, int down) const {
      return tile.lines.at({down, 0}, {row, col});
    }

    int row;
    int col;
  };

  QUERN_INLINE static Matrix<const T> lines_of(const Matrix<const T>& operand) {
    return Tile::along_depth ? operand : operand.transposed();
  }

  QUERN_INLINE Matrix<const T> from(int deep) const {
    Matrix<const T> lines = lines_;
    lines.col_stride = 1;
    return Tile::along_depth ? lines.from(0, deep) : lines.from(deep, 0);
  }

  QUERN_INLINE static const T* pack_around(const T* element) {
    const auto excess = reinterpret_cast<std::uintptr_t>(element) % pack_bytes;
    return reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(element) - excess);
  }

  /// Where the lines end, or the operand begins.
  QUERN_INLINE void stage_edge(Tile& tile, const T* first, int rows, int cols,
                               const Own& own) const {
    QUERN_UNROLL_BY(2)
    for (int down = 0; down < Tile::rows; down += rows_at_once) {
      const T* const aligned = pack_around(first);
      const int lead = misalignment<width>(first);
      const int rest = down + own.row < rows ? cols - own.col + lead : 0;
      T* const target = own.place_in(tile, down);
      if (aligned < lowest_ && rest > 0) {
        Backend::store(target, Pack<T, width>::generate([&](int i) {
                         return aligned + i >= lowest_ && i < rest ? aligned[i] : T{};
                       }));
      } else {
        Backend::stage(target, aligned, clamp_to(rest, width));
      }
      if (own.is_last()) {
        Backend::stage(tile.ends[down + own.row], aligned + width, clamp_to(rest - width, width));
      }
      first += rows_at_once * lines_.row_stride;
    }
  }

  Matrix<const T> lines_;
  const T* lowest_;  ///< of the whole operand's elements
};

}  // namespace quern::detail
