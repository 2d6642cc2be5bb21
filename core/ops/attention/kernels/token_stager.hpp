// Stages a tile whose tokens may each lie anywhere. It has the calls of a `Stager`.
#pragma once

#include "core/tile/operand_tile.hpp"

namespace quern::detail {

/// Which index of a tile counts tokens. The other is the head dimension.
enum class TokenIndex : std::uint8_t { outer, depth };

/// `Tokens` has the `rows`, `cols` and `col_stride` of a matrix, and says whether it `is_packed()`.
/// Its subscript gives a row, or null for one of zeros. Unless it is `General`, all rows are made
/// of whole aligned packs.
template <class Tile, int Threads, TokenIndex Along, class Tokens, bool General>
class TokenStager {
  using Backend = typename Tile::Backend;
  using T = typename Tile::Element;
  static constexpr bool are_outer = Along == TokenIndex::outer;
  static constexpr bool are_rows = are_outer == Tile::along_depth;  ///< of the tile in scratch
  static constexpr int count = are_rows ? Tile::rows : Tile::cols;
  static constexpr int dim = are_rows ? Tile::cols : Tile::rows;

 public:
  QUERN_INLINE explicit TokenStager(const Tokens& tokens) : tokens_(tokens) {}

  template <class Outer, class Deep>
  QUERN_INLINE void stage(Tile& tile, Outer outer, Deep deep, unsigned thread) const {
    using Position = std::conditional_t<General, Index, int>;
    const Position first = are_outer ? outer : deep;
    const auto col = static_cast<int>(are_outer ? deep : outer);
    const int cols = static_cast<int>(tokens_.cols) - col;
    const auto line = [&](int n) {
      return first + n < static_cast<Position>(tokens_.rows) ? tokens_[first + n] : nullptr;
    };
    if constexpr (are_rows && !Backend::staging_transposes) {
      if (!General || (cols % width == 0 && tokens_.is_packed())) {
        return stage_packs(tile, line, col, cols, thread);
      }
    }
    constexpr int lanes = min(Threads, 16);
    QUERN_UNROLL_BY(1)
    for (auto n = static_cast<int>(thread / lanes); n < count; n += Threads / lanes) {
      const T* const source = line(n);
      QUERN_UNROLL_BY(4)
      for (auto c = static_cast<int>(thread % lanes); c < dim; c += lanes) {
        tile.lines.elements[Tile::Lines::offset(are_rows ? n : c, are_rows ? c : n)] =
            source != nullptr && c < cols ? source[(col + c) * tokens_.col_stride] : T{};
      }
    }
  }

 private:
  static constexpr int width = pack_width<T>;

  /// The lanes that copy a token find one each of those that they will copy together.
  template <class Line>
  QUERN_INLINE static void stage_packs(Tile& tile, const Line& line, int col, int cols,
                                       unsigned thread) {
    constexpr int lanes = min(dim / width, 8);
    constexpr int at_once = Threads / lanes;
    constexpr int turns = max(count / at_once, 1);
    static_assert(turns <= lanes);
    const auto own_row = static_cast<int>(thread / lanes);
    const auto own_lane = static_cast<int>(thread % lanes);
    const auto found =
        reinterpret_cast<std::intptr_t>(line((own_lane % turns * at_once + own_row) % count));
    const int first_lane = static_cast<int>(thread % Backend::subgroup_width) - own_lane;
    const int own_col = own_lane * width;
    QUERN_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): lanes exchange numbers
      const auto* const source = reinterpret_cast<const T*>(
          turns == 1 ? found : Backend::shuffle(found, first_lane + turn));
      if (at_once > count && own_row >= count) return;
      QUERN_UNROLL
      for (int c = 0; c < dim; c += lanes * width) {
        Backend::stage_if(source != nullptr && own_col + c < cols,
                          tile.lines.at({turn * at_once, c}, {own_row, own_col}),
                          source + col + own_col + c);
      }
    }
  }

  Tokens tokens_;
};

}  // namespace quern::detail
