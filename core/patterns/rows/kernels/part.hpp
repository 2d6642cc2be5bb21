// A thread's slice as the part that a row formula works on: ../formula.hpp says what each member
// does. A place is the number of a register.
#pragma once

#include "core/patterns/rows/formula.hpp"
#include "core/patterns/rows/kernels/groups.hpp"
#include "core/patterns/rows/kernels/slice.hpp"

namespace quern::detail {

template <class Problem, class Backend, class T, Fit Assumed>
using FormulaOf = typename Problem::template Formula<Backend, RealOf<T>, Assumed == Fit::general>;

/// Says that a thread adds its terms straight to the partial totals in the workspace.
struct NoHeldTotals {};

/// `Input` is the slice's batch of the first tensor, which the kernel has loaded. `Held` may be the
/// totals of the slice's places, in registers, with the inputs that were loaded early.
template <class Backend, class T, class Slice, class Input, class Group, class Held>
class SlicePart {
  using Problem = typename Slice::Problem;
  using Position = typename Slice::Position;
  using Real = RealOf<T>;
  static constexpr bool has_held = !std::is_same_v<Held, NoHeldTotals>;

  template <class Value, int Size>
  struct Array {
    QUERN_INLINE const Value& operator[](int i) const { return elements[i]; }
    QUERN_INLINE Value set(int i, Value value) { return elements[i] = value; }

    Value elements[Size];
  };
  using Values = Array<Real, Slice::size>;

  struct Flags {
    QUERN_INLINE bool operator[](int i) const { return batch[i].bits() != 0; }

    typename Slice::template BatchOf<Flag> batch;
  };

  struct Marks {
    QUERN_INLINE bool operator[](int i) const {
      return slice.is_at(i, positions[Slice::row_of(i)]);
    }

    /// Never so for a slice of several rows.
    QUERN_INLINE bool is_empty() const { return Slice::rows == 1 && !slice.covers(positions[0]); }

    const Slice& slice;
    Array<Position, Slice::rows> positions;
  };

 public:
  using Element = T;
  /// A lone thread has so many elements that the roundings of their sum add up.
  static constexpr bool adds_in_chains = Backend::subgroup_width == 1;

  struct Row {
    template <class Term>
    QUERN_INLINE auto sum(const Term& term) const {
      decltype(term(0)) blocks{};
      decltype(term(0)) block{};
      slice.for_each_in(index, [&](int i) {
        block = block + term(i);
        if (adds_in_chains && i % 64 == 63) {
          blocks = blocks + block;
          block = {};
        }
      });
      return group.sum(adds_in_chains ? blocks + block : block);
    }

    template <class Term>
    QUERN_INLINE Real max(const Term& term) const {
      Real largest = lowest_finite<Real>;
      slice.for_each_in(index, [&](int i) { largest = Backend::max(largest, term(i)); });
      return group.max(largest);
    }

    QUERN_INLINE Real count() const {
      if constexpr (Group::holds_whole_rows) {
        return static_cast<Real>(static_cast<Position>(slice.problem().along.extent));
      } else {
        int own = 0;
        slice.for_each_in(0, [&](int i) { own += slice.has(i) ? 1 : 0; });
        return static_cast<Real>(own);
      }
    }

    QUERN_INLINE bool has(int i) const { return slice.has(i); }
    QUERN_INLINE bool any(bool holds) const { return group.any(holds); }
    QUERN_INLINE static bool may_hold(bool /*holds*/) { return true; }

    const Slice& slice;
    const Group& group;
    int index;
  };

  QUERN_INLINE SlicePart(const Slice& slice, const Input& x, const Group& group, Held* held)
      : slice_(slice), x_(x), group_(group), held_(held) {}

  QUERN_INLINE const Problem& problem() const { return slice_.problem(); }
  QUERN_INLINE static int row_of(int i) { return Slice::row_of(i); }
  QUERN_INLINE bool has(int i) const { return slice_.has(i); }
  QUERN_INLINE bool any(bool holds) const { return group_.any(holds); }

  QUERN_INLINE static Values values() { return {}; }

  template <class... Steps>
  QUERN_INLINE Values input(const Steps&... steps) const {
    Values room;
    take_steps(
        room, [&](const auto& value) { keep(room, value); }, [](int i) { return i; },
        [&](int i) { return Backend::widen(x_[i]); }, steps...);
    return {room};
  }

  QUERN_INLINE Values load(int tensor) const {
    Values room;
    for_each_of(tensor, [&](int i, Real value) { room.set(i, value); });
    return {room};
  }

  QUERN_INLINE Values load_or(int tensor, Real neutral) const {
    Values room;
    take(
        with(tensor, [](Real /*neutral*/, Real value) { return value; }),
        [&](int /*i*/) { return neutral; }, room);
    return {room};
  }

  QUERN_INLINE Flags flags(int mask) const {
    const auto all_visible = [](int /*i*/, Position /*position*/, auto count) {
      return Pack<Flag, count.value>::filled({1});
    };
    return {problem().has(mask) ? slice_.load(mask, Flag{0}) : slice_.gather(Flag{0}, all_visible)};
  }

  QUERN_INLINE Flags kept(const DropoutDraw& draw, int index, Index first) const {
    return {slice_.gather(Flag{0}, [&](int /*i*/, Position position, auto count) {
      const unsigned bits =
          !draw.is_on() ? ~0U
                        : draw.kept(draw.read_offset(), first + slice_.offset(index, position),
                                    slice_.spacing(index), count.value);
      return Pack<Flag, count.value>::generate(
          [&](int i) { return Flag::from_bits(bits >> i & 1); });
    })};
  }

  QUERN_INLINE Marks marks(int tensor) const {
    return {slice_, per_row([&](const Row& row) {
              return static_cast<Position>(slice_.integer_of_row(tensor, row.index));
            })};
  }

  QUERN_INLINE auto statistic(int tensor) const {
    return per_row([&](const Row& row) {
      if constexpr (has_held) {
        if (Held::has(tensor)) return held_->now.statistics[tensor];
      }
      return slice_.template element_of_row<Real>(tensor, row.index);
    });
  }

  template <class Function>
  QUERN_INLINE auto of_integer(int tensor, const Function& function) const {
    return per_row(
        [&](const Row& row) { return function(slice_.integer_of_row(tensor, row.index)); });
  }

  template <class Visit>
  QUERN_INLINE void for_each_row(const Visit& visit) const {
    QUERN_UNROLL
    for (int row = 0; row < Slice::rows; ++row) visit(Row{slice_, group_, row});
  }

  template <class Function>
  QUERN_INLINE auto per_row(const Function& function) const {
    Array<decltype(function(Row{slice_, group_, 0})), Slice::rows> results;
    for_each_row([&](const Row& row) { results.set(row.index, function(row)); });
    return decltype(results){results};
  }

  template <class Value>
  QUERN_INLINE void store(int tensor, const Value& value) const {
    slice_.store(tensor, value);
  }

  /// It goes pack by pack, so as to need few registers. The three tensors hold `T`.
  template <class Function>
  QUERN_INLINE void zip(int a, int b, int target, const Function& function) const {
    if (!slice_.is_real()) return;
    slice_.for_each_piece([&](int first, Position position, auto count) {
      const auto as = slice_.template load_piece<T, count.value>(a, position);
      const auto bs = problem().has(b) ? slice_.template load_piece<T, count.value>(b, position)
                                       : Pack<T, count.value>::filled({});
      Real results[count.value];
      QUERN_UNROLL
      for (int i = 0; i < count.value; ++i)
        results[i] = function(first + i, Backend::widen(as[i]), Backend::widen(bs[i]));
      if (target == no_tensor || !problem().has(target)) return;
      slice_.store_piece(target, position,
                         narrow<Backend, T, count.value>([&](int i) { return results[i]; }));
    });
  }

  template <class Summaries, class Value, class... Steps>
  QUERN_INLINE void output(const Summaries& summaries, const Value& value,
                           const Steps&... steps) const {
    const auto summary_of = [&](int i) -> const auto& { return summaries[row_of(i)]; };
    Values room;
    take_steps(
        room, [&](const auto& result) { slice_.output(result); }, summary_of,
        [&](int i) { return value(i, summary_of(i)); }, steps...);
  }

  template <class Summaries, class Statistic>
  QUERN_INLINE void record(int tensor, const Summaries& summaries,
                           const Statistic& statistic) const {
    slice_.record(tensor, [&](int row) { return statistic(summaries[row]); });
  }

  template <class Term>
  QUERN_INLINE void add_to(int total, const Term& term) const {
    if (problem().total[total].data == nullptr || !slice_.is_real()) return;
    if constexpr (!has_held) {
      add_in_workspace(total, term);
    } else {
      slice_.for_each([&](int i) { held_->sums[total][i] += term(i); });
    }
  }

 private:
  template <class Use>
  QUERN_INLINE void for_each_of(int tensor, const Use& use) const {
    if constexpr (has_held) {
      if (Held::has(tensor))
        return slice_.for_each(
            [&](int i) { use(i, Backend::widen(held_->now.batches[tensor][i])); });
    }
    slice_.for_each_of(tensor, use);
  }

  template <class Term>
  QUERN_INLINE void add_in_workspace(int total, const Term& term) const {
    const PartialTotals& partial = problem().partial;
    Index worker = Index{slice_.number()} * Slice::rows % (partial.workers * partial.rows);
    const Index row = divmod(worker, partial.rows);
    Real* const own = static_cast<Real*>(partial.data) + worker * partial.worker_stride +
                      total * partial.total_stride + row * partial.row_stride;
    const Index spacing = Slice::rows > 1 ? partial.row_stride : partial.position_stride;
    slice_.for_each_piece([&](int first, Position position, auto count) {
      QUERN_UNROLL
      for (int i = 0; i < count.value; ++i) {
        if (i < slice_.filled())
          own[position * partial.position_stride + i * spacing] += term(first + i);
      }
    });
  }

  template <class Value>
  QUERN_INLINE void keep(Values& room, const Value& value) const {
    slice_.for_each([&](int i) { room.set(i, value(i)); });
  }

  /// Calls `use(result)`, where `result(i)` is `value(i)` after the steps. Plain ones are only
  /// composed, so that a later step's loads start before their arithmetic does.
  template <class Use, class Context, class Value>
  QUERN_INLINE void take_steps(Values& /*room*/, const Use& use, const Context& /*context*/,
                               const Value& value) const {
    use(value);
  }

  template <class Use, class Context, class Value, class Step, class... Later>
  QUERN_INLINE void take_steps(Values& room, const Use& use, const Context& context,
                               const Value& value, const Step& step, const Later&... later) const {
    if constexpr (is_optional_step<Step>) {
      take(step, value, room);
      take_steps(
          room, use, context, [&](int i) { return room[i]; }, later...);
    } else {
      take_steps(
          room, use, context, [&](int i) { return step(value(i), context(i)); }, later...);
    }
  }

  template <class Function, class Value>
  QUERN_INLINE void take(const With<Function>& step, const Value& value, Values& room) const {
    if (!problem().has(step.tensor)) return keep(room, value);
    for_each_of(step.tensor,
                [&](int i, Real other) { room.set(i, step.function(value(i), other)); });
  }

  template <class Function, class Value>
  QUERN_INLINE void take(const When<Function>& step, const Value& value, Values& room) const {
    keep(room, value);
    if (step.holds) keep(room, [&](int i) { return step.function(room[i]); });
  }

  template <class Value>
  QUERN_INLINE void take(const Dropped& step, const Value& value, Values& room) const {
    keep(room, value);
    if (!step.draw.is_on()) return;
    const std::uint64_t offset = step.draw.read_offset();
    const auto gain = static_cast<Real>(step.draw.gain);
    slice_.for_each_piece([&](int first, Index position, auto count) {
      step.draw.template draw<count.value>(
          offset, slice_.offset(step.index, position), slice_.spacing(step.index),
          [&](int i, bool kept) { room.elements[first + i] *= kept ? gain : 0; });
    });
  }

  const Slice& slice_;
  const Input& x_;
  const Group& group_;
  Held* held_;
};

template <class Backend, class T, class Slice, class Input, class Group, class Held = NoHeldTotals>
QUERN_INLINE SlicePart<Backend, T, Slice, Input, Group, Held> part_of(const Slice& slice,
                                                                      const Input& x,
                                                                      const Group& group,
                                                                      Held* held = nullptr) {
  return {slice, x, group, held};
}

}  // namespace quern::detail
