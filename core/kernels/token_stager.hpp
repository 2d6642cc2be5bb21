// Stages a tile whose tokens may each lie anywhere. It has the calls of a `Stager`.
#pragma once

#include "core/kernels/operand_tile.hpp"

namespace quern::detail {

/// Which index of a tile counts tokens. The other is the head dimension.
enum class TokenIndex : std::uint8_t { outer, depth };

/// `Tokens` has the `rows`, `cols` and `col_stride` of a matrix, and says whether it `is_packed`.
/// Its `starting_at(first)` gives a function from a small number `n` to the row `first + n`, or to
/// null if that is to be zeros.
template <class Tile, int Threads, TokenIndex Along, class Tokens>
class TokenStager {
  using Backend = typename Tile::Backend;
  using T = typename Tile::Element;
  static constexpr bool are_outer = Along == TokenIndex::outer;
  static constexpr bool are_rows = are_outer == Tile::along_depth;  ///< of the tile in scratch
  static constexpr int count = are_rows ? Tile::rows : Tile::cols;
  static constexpr int dim = are_rows ? Tile::cols : Tile::rows;

 public:
  QUERN_INLINE TokenStager(const Tokens& tokens, int thread) : tokens_(tokens), thread_(thread) {}

  QUERN_INLINE void stage(Tile& tile, Index outer, Index deep) const {
    const Index first = are_outer ? outer : deep;
    const Index col = are_outer ? deep : outer;
    const int present = clamp_to(tokens_.rows - first, count);
    const int cols = clamp_to(tokens_.cols - col, dim);
    const auto locate = tokens_.starting_at(first);
    const auto line = [&](int n) { return n < present ? locate(n) : nullptr; };
    if constexpr (are_rows && !Backend::staging_transposes) {
      if (tokens_.is_packed) return stage_packs(tile, line, col, cols);
    }
    QUERN_UNROLL_BY(1)
    for (int n = static_cast<int>(thread_ / element_lanes); n < count;
         n += Threads / element_lanes) {
      const T* const source = line(n);
      QUERN_UNROLL_BY(4)
      for (int c = static_cast<int>(thread_ % element_lanes); c < dim; c += element_lanes) {
        tile.lines.elements[Tile::Lines::offset(are_rows ? n : c, are_rows ? c : n)] =
            source != nullptr && c < cols ? source[(col + c) * tokens_.col_stride] : T{};
      }
    }
  }

 private:
  static constexpr int width = pack_width<T>;

  // The threads that share a token. The fewer they are, the fewer tokens each has to find.
  static constexpr int pack_lanes = min(min(Threads, dim / width), 8);
  static constexpr int element_lanes = min(Threads, 16);

  template <class Line>
  QUERN_INLINE void stage_packs(Tile& tile, const Line& line, Index col, int cols) const {
    constexpr int at_once = Threads / pack_lanes;
    const auto own_row = static_cast<int>(thread_ / pack_lanes);
    const int own_col = static_cast<int>(thread_ % pack_lanes) * width;
    if (at_once > count && own_row >= count) return;
    QUERN_UNROLL
    for (int row = 0; row < count; row += at_once) {
      const T* const source = line(row + own_row);
      const int wanted = source == nullptr ? 0 : cols - own_col;
      const T* const start = (source == nullptr ? tokens_.data : source) + col + own_col;
      QUERN_UNROLL
      for (int c = 0; c < dim; c += pack_lanes * width) {
        Backend::stage(tile.lines.at({row, c}, {own_row, own_col}), start + c,
                       clamp_to(wanted - c, width));
      }
    }
  }

  Tokens tokens_;
  unsigned thread_;
};

}  // namespace quern::detail
