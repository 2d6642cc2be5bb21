// The norms as a row formula. rms_norm is layer_norm with the mean held at zero. A strand whose
// values are out of range, as normaliser.hpp has it, is scaled into spare room and measured again.
#pragma once

#include <cmath>

#include "backends/openmp/simd/patterns/rows.hpp"
#include "core/math/moments.hpp"
#include "core/math/normaliser.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Real>
class NormFormula {
  using V = Vec<Real>;
  using Tile = RowTile<Real, NormProblem>;

  struct LaneMath {
    static Real max(Real a, Real b) { return detail::max(a, b); }
    static Real quotient(Real sum, Real count) { return sum / count; }
    static Real rsqrt(Real x) { return 1 / std::sqrt(x); }
  };
  using LaneMoments = Moments<LaneMath, Real>;
  using LaneNormaliser = Normaliser<LaneMath, Real>;

  /// Those of the row in each lane.
  struct StrandMoments {
    void merge(const StrandMoments& other) {
      for (int lane = 0; lane < lanes<Real>; ++lane) of[lane].merge(other.of[lane]);
    }

    LaneMoments of[lanes<Real>];
  };

  /// A `NormSummary` in each lane, and the mean.
  struct Summary {
    V scale;
    V anchor;
    V factor;
    V shift;
    V rstd;
    V mean;
  };

 public:
  using Problem = NormProblem;
  static constexpr Index steps_across = 32;

  /// One running sum would drift, so tiles are absorbed in blocks. Those grow with the root of the
  /// tiles so far, and so stay about as long as they are many.
  struct State {
    StrandMoments earlier;
    StrandMoments block;
    Index tiles;
    Index tiles_in_block;
    Summary summary;
  };

  explicit NormFormula(const Problem& problem) : problem_(problem), normaliser_(problem) {}

  static State start() {
    const V zero = zeros<Real>();
    return {{}, {}, 0, 0, {zero, zero, zero, zero, zero, zero}};
  }

  void apply(const Tile& tile) const {
    const Values values = read(tile, true);
    write(tile, values, [&](Index strand) {
      const Deviations around = deviations_of(values, strand, values[strand]);
      if (HWY_LIKELY(is_in_range(around))) return Row{values[strand], summary_of(around)};
      const Summary summary = summary_of(measure_scaled(tile, values, strand));
      return Row{values.of(Dense<const Real>(tile.spare()), strand), summary};
    });
  }

  void absorb(const Tile& tile, State* states) const {
    const Values values = read(tile, false);
    for (Index strand = 0; strand < values.count(); ++strand) {
      State& state = states[strand];
      const Deviations around = deviations_of(values, strand, values[strand]);
      state.block.merge(is_in_range(around) ? moments_of(around, values, splat<Real>(1))
                                            : measure_scaled(tile, values, strand));
      ++state.tiles;
      ++state.tiles_in_block;
      if (state.tiles_in_block * state.tiles_in_block > max(state.tiles, 1024)) {
        state.earlier.merge(state.block);
        state.block = {};
        state.tiles_in_block = 0;
      }
    }
  }

  static void merge(State& state, const State& other) {
    state.earlier.merge(other.earlier);
    state.earlier.merge(other.block);
  }

  void conclude(const Tile& /*tile*/, State& state) const {
    state.earlier.merge(state.block);
    state.summary = summary_of(state.earlier);
  }

  void finish(const Tile& tile, const State* states) const {
    const Values values = read(tile, true);
    write(tile, values, [&](Index strand) {
      const Summary& summary = states[strand].summary;
      const bool is_unscaled = hn::AllTrue(Tag<Real>(), summary.scale == splat<Real>(1));
      return Row{is_unscaled ? values[strand] : scaled(tile, values, strand, summary.scale),
                 summary};
    });
  }

 private:
  /// The sums of the differences from a first estimate of the mean, and of their squares; and from
  /// those, how far off the estimate is, and the variance plus eps.
  struct Deviations {
    V anchor;
    V sum;
    V squares;
    V offset;
    V spread;
  };

  /// A tile's, with all that the loops over them need. As a local value, that stays in registers.
  struct Values : Strands<Real> {
    HWY_INLINE Strand<const Real> operator[](Index strand) const { return this->of(block, strand); }

    Dense<const Real> block;
    Fetcher fetch_input;
    Fetcher fetch_output;
    Real per_element;
  };

  /// A strand's values times their scale, and what becomes of them.
  struct Row {
    Strand<const Real> x;
    Summary summary;
  };

  HWY_INLINE Values read(const Tile& tile, bool last) const {
    return {tile, problem_.has(Problem::residual) ? with_residual(tile, last) : tile.input(),
            tile.next_input(), last ? tile.own_output() : tile.idle(),
            1 / static_cast<Real>(tile.length())};
  }

  /// `x + residual`. The sum may overwrite either, so only the `last` reading stores it. If one is
  /// not finite, the spare room gets the halves of all, which do not overflow.
  Dense<const Real> with_residual(const Tile& tile, bool last) const {
    const auto map = [&](Dense<Real> to, const auto& function) {
      tile.map(to, function, tile.input(), tile.operand(Problem::residual, 2));
    };
    V zero_if_finite = zeros<Real>();
    const auto add = [&](V x, V residual) {
      const V sum = x + residual;
      zero_if_finite = hn::Or(zero_if_finite, sum * zeros<Real>());
      return sum;
    };
    map(tile.values(), add);
    if (!hn::AllTrue(Tag<Real>(), zero_if_finite == zeros<Real>())) {
      const V half = splat<Real>(0.5);
      map(tile.spare(), [&](V x, V residual) { return x * half + residual * half; });
      map(tile.values(), add);  // the input may have been converted there
    }
    if (last && problem_.has(Problem::sum)) tile.commit(tile.values(), Problem::sum);
    return tile.values();
  }

  HWY_INLINE Deviations deviations_of(const Values& values, Index strand,
                                      Strand<const Real> x) const {
    if (!problem_.centred) return deviations_from(zeros<Real>(), values, strand, x);
    const V sum = values.sum([&](auto step) { return x[step]; });
    return deviations_from(sum * splat(values.per_element), values, strand, x);
  }

  HWY_INLINE Deviations deviations_from(V anchor, const Values& values, Index strand,
                                        Strand<const Real> x) const {
    V sum = zeros<Real>();
    if (problem_.centred) {
      sum = values.sum([&](auto step) {
        values.fetch_output(strand, step);
        return x[step] - anchor;
      });
    }
    const V squares = values.sum([&](auto step) {
      values.fetch_input(strand, step);
      const V deviation = x[step] - anchor;
      return deviation * deviation;
    });
    const V offset = sum / splat(static_cast<Real>(values.length()));
    const V around_mean = hn::NegMulAdd(sum, offset, squares);
    const V spread = hn::MulAdd(hn::IfThenZeroElse(around_mean < zeros<Real>(), around_mean),
                                splat(values.per_element), splat(static_cast<Real>(problem_.eps)));
    return {anchor, sum, squares, offset, spread};
  }

  /// In every lane. A long sum's estimate of the mean may also be off by more than the values
  /// differ, and then their variance has cancelled.
  HWY_INLINE static bool is_in_range(const Deviations& around) {
    const V size = hn::MulAdd(around.anchor, around.anchor, around.squares);
    const V least = hn::MulAdd(around.offset, around.offset, splat(LaneNormaliser::least_size));
    return hn::AllTrue(
        Tag<Real>(), hn::And(size <= splat(LaneNormaliser::greatest_size), least <= around.spread));
  }

  /// Leaves the scaled values in the spare room.
  HWY_NOINLINE StrandMoments measure_scaled(const Tile& tile, const Values values,
                                            Index strand) const {
    const Strand<const Real> unscaled = values[strand];
    const V magnitude = values.largest_of([&](auto step) { return hn::Abs(unscaled[step]); });
    const V scale = lane_by_lane(magnitude, [&](Real one) { return normaliser_.scale_for(one); });
    const Strand<const Real> x = scaled(tile, values, strand, scale);
    const Deviations rough = deviations_of(values, strand, x);
    return moments_of(deviations_from(rough.anchor + rough.offset, values, strand, x), values,
                      scale);
  }

  /// In the spare room.
  HWY_NOINLINE Strand<const Real> scaled(const Tile& tile, const Values values, Index strand,
                                         V scale) const {
    const Strand<Real> spare = values.of(tile.spare(), strand);
    const bool may_have_halves = problem_.has(Problem::residual);
    values.for_each_step([&](auto step) {
      const V value = values[strand][step];
      const V if_infinite = may_have_halves ? spare[step] * (scale + scale) : value;
      spare.set(step, hn::IfThenElse(hn::Abs(value) == splat(infinity<Real>), if_infinite,
                                     value * scale));
    });
    return {spare.data, spare.stride};
  }

  HWY_INLINE static StrandMoments moments_of(const Deviations& around, const Values& values,
                                             V scale) {
    Real each[4][lanes<Real>];
    store(around.anchor, each[0]);
    store(around.sum, each[1]);
    store(around.squares, each[2]);
    store(scale, each[3]);
    StrandMoments moments;
    for (int lane = 0; lane < lanes<Real>; ++lane) {
      moments.of[lane] = LaneMoments::around(each[0][lane], static_cast<Real>(values.length()),
                                             each[1][lane], each[2][lane], each[3][lane]);
    }
    return moments;
  }

  /// Of whole rows that are in range.
  HWY_INLINE static Summary summary_of(const Deviations& around) {
    const V one = splat<Real>(1);
    const V mean = around.anchor + around.offset;
    const V rstd = one / hn::Sqrt(around.spread);
    return {one, mean, rstd, hn::Neg(around.offset - (mean - around.anchor)) * rstd, rstd, mean};
  }

  HWY_NOINLINE Summary summary_of(const StrandMoments& moments) const {
    NormSummary<Real> rows[lanes<Real>];
    for (int lane = 0; lane < lanes<Real>; ++lane) {
      rows[lane] = normaliser_.summary_of(moments.of[lane]);
    }
    const auto of_lanes = [&](const auto& part_of) {
      Real each[lanes<Real>];
      for (int lane = 0; lane < lanes<Real>; ++lane) each[lane] = part_of(rows[lane]);
      return load(each);
    };
    return {of_lanes([](const auto& row) { return row.scale; }),
            of_lanes([](const auto& row) { return row.anchor; }),
            of_lanes([](const auto& row) { return row.factor; }),
            of_lanes([](const auto& row) { return row.shift; }),
            of_lanes([](const auto& row) { return row.rstd; }),
            of_lanes([&](const auto& row) { return normaliser_.mean_of(row); })};
  }

  template <class RowOf>
  HWY_INLINE void write(const Tile& tile, const Values& values, const RowOf& row_of) const {
    const Dense<Real> results = tile.output();
    const bool records = problem_.has(Problem::mean) || problem_.has(Problem::rstd);
    const Parameter weights(tile, Problem::weight, 0, problem_, 1);
    const Parameter biases(tile, Problem::bias, 1, problem_, -0.0);
    for (Index strand = 0; strand < values.count(); ++strand) {
      const Row row = row_of(strand);
      const Summary& summary = row.summary;
      const Strand<const Real> weight = weights.of(values, strand);
      const Strand<const Real> bias = biases.of(values, strand);
      const Strand<Real> y = values.of(results, strand);
      values.for_each_step([&](auto step) {
        const V normalised =
            hn::MulAdd(row.x[step] - summary.anchor, summary.factor, summary.shift);
        y.set(step, hn::MulAdd(normalised, weight[step], bias[step]));
      });
      if (!records) continue;
      tile.record(Problem::mean, strand, summary.mean);
      tile.record(Problem::rstd, strand, summary.rstd);
    }
    tile.commit(results);
  }

  /// A weight or a bias. One that is absent is a single vector that changes nothing.
  class Parameter {
   public:
    Parameter(const Tile& tile, int tensor, int slot, const Problem& problem, Real neutral) {
      if (problem.has(tensor)) block_ = tile.operand(tensor, slot);
      store(splat(neutral), neutral_);
    }

    Strand<const Real> of(const Strands<Real>& rows, Index strand) const {
      return block_.data == nullptr ? Strand<const Real>{neutral_, 0} : rows.of(block_, strand);
    }

   private:
    Dense<const Real> block_{};
    Real neutral_[lanes<Real>];
  };

  const Problem& problem_;
  LaneNormaliser normaliser_;
};

template <class Real>
void schedule(const Threads& threads, const NormProblem& problem) {
  RowSchedules<Real, NormFormula<Real>>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
