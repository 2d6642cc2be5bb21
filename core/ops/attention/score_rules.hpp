// What attention does to a tile of scores in a subgroup's registers, apart from the softmax.
#pragma once

#include <cstdint>

#include "core/base/pack.hpp"
#include "core/math/softmax_state.hpp"
#include "core/ops/attention/formula.hpp"
#include "core/ops/attention/query_blocks.hpp"

namespace quern::detail {

/// Reads the terms of a bias or a mask, a row for each query and a column for each key, where they
/// lie.
struct NoPrefetch {
  template <class Element, class Scores, class Terms, class Position, class With>
  QUERN_INLINE static void combine(Scores& scores, const Terms& terms, Position first_key,
                                   const With& with) {
    scores.combine(terms().from(0, first_key), with);
  }
};

/// Which of the general options a kernel takes. Even those that a problem lacks cost time, as the
/// kernel must jump over their code.
enum class ScoreOptions : std::uint8_t {
  none,
  terms,    ///< a bias of the data's type, or else a mask
  dropout,  ///< alone
  all,
};

constexpr ScoreOptions all_or_none(bool is_general) {
  return is_general ? ScoreOptions::all : ScoreOptions::none;
}

/// Where nothing needs them scaled, the scores stay as they are, and the softmax has the scale in
/// its `scale_log2`.
template <class Backend, class T, class Block, ScoreOptions Options,
          class BiasPrefetch = NoPrefetch>
class ScoreRules {
  using Real = RealOf<T>;
  using Position = typename Block::Position;
  static constexpr bool takes_all = Options == ScoreOptions::all;
  static constexpr bool takes_terms = takes_all || Options == ScoreOptions::terms;
  static constexpr bool takes_dropout = takes_all || Options == ScoreOptions::dropout;

 public:
  /// For the block's queries from `first_query` on.
  QUERN_INLINE ScoreRules(const AttentionProblem& problem, const Block& block, int first_query,
                          const BiasPrefetch& prefetch = {})
      : problem_(problem),
        block_(block),
        first_query_(first_query),
        prefetch_(prefetch),
        scales_(takes_terms && problem.needs_scaled_scores()),
        drops_(Options == ScoreOptions::dropout || problem.dropout.is_on()),
        offset_(Options == ScoreOptions::dropout ? problem.dropout.read_offset() : 0) {}

  /// The factor that the scores still lack.
  QUERN_INLINE Real pending_scale() const {
    return scales_ ? 1 : static_cast<Real>(problem_.scale);
  }

  /// Scales, caps, adds the bias, and puts -inf where a key is hidden.
  template <class Scores>
  QUERN_INLINE void apply(Scores& scores, Position first_key) const {
    if constexpr (takes_terms) {
      const bool has_queries = first_query_ < block_.queries;
      if (scales_ && has_queries) scale(scores, first_key);
      if ((takes_all ? static_cast<bool>(problem_.mask) : !scales_) && has_queries) {
        combine<Flag>(scores, problem_.mask, first_key,
                      [](Real score, Flag visible) { return masked(score, visible.bits() != 0); });
      }
    }
    hide_outside_band(scores, first_key);
  }

  /// Zeroes the weights that dropout takes. The others' gain is left to the end.
  template <class Weights>
  QUERN_INLINE void drop(Weights& weights, Position first_key) const {
    if constexpr (takes_dropout) {
      if (!drops_) return;
      // The lanes of a row draw adjacent keys, so that no block of random words is drawn twice.
      constexpr int span =
          min(Weights::cols,
              min((takes_all && Weights::cols > 64 ? 8 : 16) * Weights::lanes_per_row, 64));
      constexpr int count = span / Weights::lanes_per_row;
      constexpr int spans = Weights::cols / span;
      constexpr int draws = Weights::lane_rows * spans;
      const int own = weights.member() * count;
      const std::uint64_t offset = takes_all ? problem_.dropout.read_offset() : offset_;
      const Index keys = problem_.k.first.rows;
      const Index first_row =
          problem_.head_number(block_.batch, block_.head) * problem_.q.first.rows +
          block_.query_row + Backend::afresh(first_query_);
      const Index corner = first_row * keys + block_.key_row + first_key + own;

      // The loop is not unrolled, as its code is long. Each turn moves the earlier bits down.
      unsigned bits[draws] = {};
      QUERN_UNROLL_BY(1)
      for (int n = 0; n < draws; ++n) {
        const Index first = corner + weights.row(n / spans) * keys + n % spans * span;
        const unsigned drawn = problem_.dropout.kept_run<(count + 3) / 4 * 4>(offset, first);
        QUERN_UNROLL
        for (int m = 0; m < draws; ++m) bits[m] = m + 1 < draws ? bits[m + 1] : drawn;
      }
      QUERN_UNROLL
      for (int n = 0; n < draws; ++n) {
        const std::uint64_t placed = std::uint64_t{bits[n] & ((1U << count) - 1)} << own;
        const auto kept = Weights::across_row(placed, Add{}) >> weights.col(0);
        QUERN_UNROLL
        for (int j = n % spans * count; j < (n % spans + 1) * count; ++j) {
          if ((kept >> Weights::col_step(j) % span & 1) == 0) weights(n / spans, j) = 0;
        }
      }
    }
  }

  /// The factor of a query's output, from the sum of its weights.
  QUERN_INLINE Real normaliser(Real sum) const {
    if (block_.is_bad) return not_a_number<Real>;
    const Real gain = takes_dropout ? static_cast<Real>(problem_.dropout.gain) : 1;
    return SoftmaxState<Backend, Real>{.sum = sum}.normaliser(gain);
  }

  /// What these queries have of a tensor with a row for each.
  template <class Element, class Void>
  QUERN_INLINE auto rows_in(const Heads<Void>& tensor) const {
    return block_.template rows_in<Element>(tensor, first_query_);
  }

  /// Stores a query's log-sum-exp if that is wanted, or what a merge needs of a part of the keys.
  QUERN_INLINE void record(int query, Real largest_score, Real sum) const {
    if (!problem_.lse || query >= block_.queries - first_query_) return;
    const auto place = rows_in<Real>(problem_.lse).from(query, 0);
    if (block_.is_bad) sum = not_a_number<Real>;
    if (problem_.key_parts > 1) {
      place.data[0] = largest_score;
      place.data[place.col_stride] = sum;
      return;
    }
    const Real lse = SoftmaxState<Backend, Real>{largest_score, sum}.log_sum_exp(pending_scale());
    *place.data = block_.is_bad ? sum : lse;
  }

 private:
  template <class Scores>
  QUERN_INLINE void scale(Scores& scores, Position first_key) const {
    const auto map = [&](const auto& function) {
      scores.update([&](Real score, int /*i*/, int /*j*/) { return function(score); });
    };
    scale_scores<Backend, Real, takes_all>(problem_, map, [&](const auto& with) {
      const auto add = [&](Real score, auto bias) { return with(score, Backend::widen(bias)); };
      if constexpr (sizeof(T) == 2 && takes_all) {
        if (problem_.bias_type == ElementType::float32) {
          return combine<float>(scores, problem_.bias, first_key, add);
        }
      }
      combine<T>(scores, problem_.bias, first_key, add);
    });
  }

  /// With what these queries have of a bias or a mask.
  template <class Element, class Scores, class With>
  QUERN_INLINE void combine(Scores& scores, const Heads<const void>& tensor, Position first_key,
                            const With& with) const {
    const auto terms = [&] {
      auto rows = block_.template rows_in<const Element>(tensor, Backend::afresh(first_query_))
                      .from(0, block_.key_row);
      rows.cols = block_.keys;
      return rows;
    };
    prefetch_.template combine<Element>(scores, terms, first_key, with);
  }

  template <class Scores>
  QUERN_INLINE void hide_outside_band(Scores& scores, Position first_key) const {
    // Columns count from a lane's first, so that those of its scores are constants.
    const auto column = [&](Position key) { return clamp_to(key, Scores::cols) - scores.col(0); };
    const auto shift = [&](int i) { return block_.shift(first_query_ + scores.row(i)); };
    const Position low = block_.low - first_key;
    const Position high = block_.high - first_key;
    const Position keys = block_.keys - first_key;
    if (min(high + block_.least_shift(first_query_, Scores::rows), keys) < Scores::cols) {
      scores.update([&](Real score, int i, int j) {
        return Scores::col_step(j) < column(min(high + shift(i), keys)) ? score : -infinity<Real>;
      });
    }
    if (low + block_.most_shift(first_query_, Scores::rows) > 0) {
      scores.update([&](Real score, int i, int j) {
        return Scores::col_step(j) >= column(low + shift(i)) ? score : -infinity<Real>;
      });
    }
  }

  const AttentionProblem& problem_;
  const Block& block_;
  int first_query_;
  BiasPrefetch prefetch_;
  bool scales_;
  bool drops_;
  std::uint64_t offset_;  ///< of the dropout, where there are registers for it
};

}  // namespace quern::detail
