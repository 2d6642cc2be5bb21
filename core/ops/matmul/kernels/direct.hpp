// Matrix products that are small or thin, with no staging. A subgroup owns a tile of the output,
// and loads its operands from memory straight into the lanes where the matrix units want them,
// through any strides. Several subgroups may share a tile's depth, as layers, and then add up
// through scratch. Each operand is read once for each tile of the other, mostly from the cache.
//
// The order of the depths within a step is free, so a lane takes one pack of them from each of its
// rows. Floats are multiplied as doubles, which is exact and needs no splitting.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/base/team.hpp"
#include "core/ops/matmul/epilogue.hpp"
#include "core/ops/matmul/output_tiles.hpp"
#include "core/tile/register_tile.hpp"

namespace quern::detail {

/// A lane's rows of one operand, each from the lane's next depth on.
template <class Backend, class T, class Atom, int Rows>
class DirectOperand {
  static constexpr int width = pack_width<T>;
  static constexpr int count = Rows / Atom::rows * Atom::lane_rows;

 public:
  struct Step {
    Pack<T, width> packs[count];
  };

  /// The last row stands in for those beyond it.
  QUERN_INLINE DirectOperand(const Matrix<const T>& tile, int deep, int lane)
      : stride_(tile.col_stride),
        alignment_(static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(tile.data) |
                                         tile.row_stride * sizeof(T))) {
    const int last = clamp_to(tile.rows, Rows) - 1;
    QUERN_UNROLL
    for (int i = 0; i < count; ++i) {
      const int row = i / Atom::lane_rows * Atom::rows + Atom::row(lane, i % Atom::lane_rows);
      rows_[i] = tile.from(min(row, last), deep).data;
    }
  }

  /// Starts to load the packs that lie `ahead`. The lane has so many depths `left` from there, and
  /// all lanes have a whole pack if the step `is_whole`.
  QUERN_INLINE void load(Step& step, int ahead, int left, bool is_whole) const {
    if (is_whole && stride_ == 1) {
      load_in_pieces<width>(step, ahead);
    } else {
      QUERN_UNROLL
      for (int i = 0; i < count; ++i) {
        const T* element = rows_[i] + ahead * stride_;
        step.packs[i] = Pack<T, width>::generate([&](int n) {
          if (n > 0) element = Backend::step(element, stride_);
          return n < left ? *element : T{};
        });
      }
    }
  }

  QUERN_INLINE void advance(int depth) {
    QUERN_UNROLL
    for (const T*& row : rows_) row = Backend::step(row, depth * stride_);
  }

 private:
  /// The longest pieces of up to `Length` elements for which the rows are aligned.
  template <int Length>
  QUERN_INLINE void load_in_pieces(Step& step, int ahead) const {
    if constexpr (Length > 1) {
      if (alignment_ % (Length * sizeof(T)) != 0) return load_in_pieces<Length / 2>(step, ahead);
    }
    QUERN_UNROLL
    for (int i = 0; i < count; ++i) {
      Pack<T, Length> pieces[width / Length];
      QUERN_UNROLL
      for (int n = 0; n < width / Length; ++n)
        pieces[n] = Backend::template load<Length>(rows_[i] + ahead + n * Length);
      if constexpr (Length == 1) {
        step.packs[i] = Pack<T, width>::generate([&](int n) { return pieces[n][0]; });
      } else {
        constexpr int words = Length / Pack<T, width>::per_word;
        QUERN_UNROLL
        for (int n = 0; n < width / Length * words; ++n)
          step.packs[i].words[n] = pieces[n / words].words[n % words];
      }
    }
  }

  const T* rows_[count];
  Index stride_;
  unsigned alignment_;  ///< has the low bits of every row's address
};

template <class Backend, class T, DirectTile Tile>
class DirectMatmul {
  using Real = RealOf<T>;
  using Factor = std::conditional_t<sizeof(T) == 2, T, double>;
  using Atom = typename Backend::template Atom<Factor, AtomKind::plain>;
  using Sum = RegisterTile<Backend, Factor, AtomKind::plain, Tile.rows, Tile.cols>;
  using Result = RegisterTile<Backend, T, AtomKind::tf32, Tile.rows, Tile.cols>;  ///< lies alike
  using A = DirectOperand<Backend, T, Atom, Tile.rows>;
  using B = DirectOperand<Backend, T, Atom, Tile.cols>;
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int step_depth = Atom::lanes_per_row * pack_width<T>;
  static constexpr int turn_depth = Tile.steps * step_depth;

 public:
  static constexpr int threads = Tile.subgroups * lanes;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  /// What a subgroup hands to its tile's first layer. Those of the other subgroups follow.
  struct Scratch {
    Real sums[Sum::lane_rows][Sum::lane_cols][lanes];
  };

  /// Where tiles are many and have few layers, a team takes several.
  DirectMatmul(const MatmulProblem& problem, int layers, int processors)
      : problem_(problem),
        tiles_(problem, Tile.rows, Tile.cols),
        layers_(layers, Tile.subgroups),
        of_team_(tiles_.count() / (Index{8} * processors), max(4 / layers_, 1)) {}

  Index teams() const { return divide_up(tiles_.count(), of_team_.value()); }
  Footprints inputs() const { return problem_.inputs(); }
  double work() const {
    return double(tiles_.count()) * Tile.rows * Tile.cols * double(problem_.depth_of(0) + 8) / 8;
  }

  TeamShape shape() const {
    const int subgroups = of_team_.value() * layers_.value();
    return {subgroups * lanes, layers_.value() > 1 ? subgroups * Index{sizeof(Scratch)} : 0};
  }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    Sum sum = sum_of(team, share_of(team.rank(), team.thread()));
    const Share share = share_of(team.rank_afresh(), team.thread_afresh());
    Result result(share.lane);
    result.update([&](Real /*zero*/, int i, int j) { return static_cast<Real>(sum(i, j)); });
    if (layers_.value() > 1) add_layers(team, result, &scratch + share.subgroup);
    if (share.subgroup % layers_ > 0 || !share.is_real) return;
    const auto& [batch, part, row, col] = share.tile;
    Epilogue<Backend, T>(problem_, problem_.batches[batch], part).finish(result, row, col);
  }

 private:
  struct Share {
    int lane;
    int subgroup;
    OutputTile tile;
    bool is_real;
  };

  QUERN_INLINE Share share_of(Index rank, int thread) const {
    const int subgroup = Backend::shuffle(thread / lanes, 0);  // so all lanes are known to agree
    const Index number = rank * of_team_.value() + subgroup / layers_;
    return {thread % lanes, subgroup, tiles_[min(number, tiles_.count() - 1)],
            number < tiles_.count()};
  }

  template <class Team>
  QUERN_INLINE Sum sum_of(const Team& team, const Share& share) const {
    const auto& [batch, part, row, col] = share.tile;
    const auto offsets = problem_.batches[batch];
    const Index start = problem_.start_of(part);
    const int own = Sum::member_of(share.lane) * pack_width<T>;
    const int first = share.subgroup % layers_ * turn_depth;
    const int stride = layers_.value() * turn_depth;
    A a(problem_.a.as<const T>(offsets[0]).from(row, start), first + own, share.lane);
    B b(problem_.b.as<const T>(offsets[1]).from(col, start), first + own, share.lane);
    const int depth = share.is_real ? static_cast<int>(problem_.depth_of(part)) : 0;

    Sum sum(share.lane);
    team.await_inputs();
    QUERN_UNROLL_BY(1)
    for (int left = depth - first; left > 0; left -= stride) {
      add_turn(sum, a, b, left, own);
      a.advance(stride);
      b.advance(stride);
    }
    return sum;
  }

  /// All the loads start before the first is used.
  QUERN_INLINE static void add_turn(Sum& sum, const A& a, const B& b, int left, int own) {
    typename A::Step lefts[Tile.steps];
    typename B::Step rights[Tile.steps];
    QUERN_UNROLL
    for (int n = 0; n < Tile.steps; ++n) {
      const int rest = left - n * step_depth;
      if (n > 0 && rest <= 0) break;
      b.load(rights[n], n * step_depth, rest - own, rest >= step_depth);
      a.load(lefts[n], n * step_depth, rest - own, rest >= step_depth);
    }
    QUERN_UNROLL
    for (int n = 0; n < Tile.steps; ++n) {
      if (n > 0 && left <= n * step_depth) break;
      QUERN_UNROLL
      for (int atom = 0; atom < step_depth / Atom::depth; ++atom)
        sum.add_product(Sum::step_of(lefts[n].packs, rights[n].packs, atom));
    }
  }

  template <class Team>
  QUERN_INLINE void add_layers(const Team& team, Result& result, Scratch* own) const {
    const int lane = result.lane();
    const bool is_first = team.thread() / lanes % layers_ == 0;
    if (!is_first)
      result.update([&](Real sum, int i, int j) { return own->sums[i][j][lane] = sum; });
    team.barrier();
    if (!is_first) return;
    QUERN_UNROLL_BY(1)
    for (int other = 1; other < layers_.value(); ++other)
      result.update([&](Real sum, int i, int j) { return sum + own[other].sums[i][j][lane]; });
  }

  MatmulProblem problem_;
  OutputTiles tiles_;
  PowerOfTwo layers_;
  PowerOfTwo of_team_;  ///< tiles
};

}  // namespace quern::detail
