// The gradients of a subgroup's own tokens, from their sums in its registers to their places.
#pragma once

#include "core/ops/attention/backward/blocks.hpp"
#include "core/ops/attention/backward/token_sums.hpp"
#include "core/ops/attention/carry.hpp"

namespace quern::detail {

/// Unless it `Carries`, the tokens meet at most one period of others.
template <class Backend, class T, AttentionTile Tile, int Order, Side Own, bool Carries>
class OwnGradients {
  using Real = RealOf<T>;
  using Sums = TokenSums<Backend, T, Tile>;
  using Lanes = RegisterTile<Backend, T, Tile.atom, own_tokens, Tile.dim>;
  static constexpr int carry_period = keys_between_carries<Backend, T>(Tile) / Tile.keys;

 public:
  static constexpr bool has_values = Own == key_side || Order == 2;

  /// For the tokens of `block` from `first` on, and their dimensions from `first_dim` on.
  QUERN_INLINE OwnGradients(const AttentionBackwardProblem& problem, const TokenBlock& block,
                            int first, int first_dim, int lane)
      : of_vectors(lane),
        of_values(lane),
        problem_(problem),
        block_(block),
        first_(first),
        first_dim_(first_dim) {}

  /// After each step of the others.
  QUERN_INLINE void count_step() {
    if (Carries && ++steps_ == carry_period) [[unlikely]] {
      carry(false);
    }
  }

  QUERN_INLINE void store() {
    if (Carries && has_carried_) return carry(true);
    store_vectors();
    if (has_values) store_values();
  }

  // The same for one of them, where nothing carries.

  QUERN_INLINE void store_vectors() {
    with_vectors([](Sums& sums, const auto& place, Real factor) { sums.store(place, factor); });
  }
  QUERN_INLINE void store_values() {
    with_values([](Sums& sums, const auto& place, Real factor) { sums.store(place, factor); });
  }

  /// Stores `value(i)` for the token of each of a lane's rows, from one lane of one slice.
  template <class Value>
  QUERN_INLINE void store_column(const Target& target, Index head, const Value& value) const {
    if (!target || Lanes::member_of(of_vectors.lane()) > 0 || first_dim_ > 0) return;
    with_data_or_float<T>(target.type, [&]<class Element>(Element /*tag*/) {
      QUERN_UNROLL
      for (int i = 0; i < Lanes::lane_rows; ++i) {
        const int token = first_ + Lanes::row_of(of_vectors.lane(), i);
        if (token >= block_.count) continue;
        *block_.rows_in<Element>(target, head, token).data =
            narrow<Backend, Element, 1>([&](int /*n*/) { return value(i); })[0];
      }
    });
  }

  /// Stores the gradient of a bias of these tokens, from each lane's `share(i)`.
  template <class Share>
  QUERN_INLINE void store_bias(Index head, const Share& share) const {
    const Target& target = problem_.sides[Own].of_bias;
    if (!target) return;
    Real totals[Lanes::lane_rows];
    QUERN_UNROLL
    for (int i = 0; i < Lanes::lane_rows; ++i) totals[i] = Lanes::across_row(share(i), Add{});
    store_column(target, head, [&](int i) { return totals[i]; });
  }

  Sums of_vectors;
  Sums of_values;

 private:
  QUERN_INLINE void carry(bool is_last) {
    const auto carry_one = [&](Sums& sums, const auto& place, Real factor) {
      sums.carry(place, factor, has_carried_, is_last);
    };
    with_vectors(carry_one);
    if (has_values) with_values(carry_one);
    steps_ = 0;
    has_carried_ = true;
  }

  // These call `use(sums, place, factor)` if the gradient is wanted.

  template <class Use>
  QUERN_INLINE void with_vectors(const Use& use) {
    with(of_vectors, problem_.sides[Own].of_vectors, static_cast<Real>(problem_.forward.scale),
         use);
  }
  template <class Use>
  QUERN_INLINE void with_values(const Use& use) {
    with(of_values, problem_.sides[Own].of_values, 1, use);
  }

  template <class Use>
  QUERN_INLINE void with(Sums& sums, const Target& target, Real factor, const Use& use) const {
    if (!target) return;
    with_data_or_float<T>(target.type, [&]<class Element>(Element /*tag*/) {
      use(sums,
          block_.rows_in<Element>(target, block_.head, Backend::afresh(first_))
              .from(0, Backend::afresh(first_dim_)),
          block_.is_bad ? not_a_number<Real> : factor);
    });
  }

  const AttentionBackwardProblem& problem_;
  const TokenBlock& block_;
  int first_;
  int first_dim_;
  int steps_ = 0;
  bool has_carried_ = false;
};

}  // namespace quern::detail
