// A tile as the part that a row formula works on: core/patterns/rows/formula.hpp says what each
// member does. A place is a vector of a strand, and a formula's row is a strand.
//
// Memory would stand idle during the arithmetic. So a row's sum fetches the next tile's input, and
// the output's loop the lines of the next results. Of two sums the first is too quick for that:
// then the second fetches the lines of its own results, and the output's loop the next input.
#pragma once

#include <stdexcept>
#include <utility>

#include "backends/openmp/simd/patterns/row_tile.hpp"
#include "core/patterns/rows/formula.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Step>
struct Place {
  Index strand;
  Step step;
};

/// It is a local value, like all that it hands out, so that its loops keep them in registers.
template <class Real, class Problem>
class TilePart {
  using V = Lanes<Real>;
  using Tile = RowTile<Real, Problem>;
  using Buffers = typename Tile::Buffers;

  struct Values {
    template <class Step>
    HWY_INLINE V operator[](Place<Step> i) const {
      return Strand<Real>{data + i.strand * strand_stride, step_stride}[i.step];
    }
    template <class Step>
    HWY_INLINE V set(Place<Step> i, V value) const {
      Strand<Real>{data + i.strand * strand_stride, step_stride}.set(i.step, value);
      return value;
    }

    Real* data;
    Index strand_stride;
    Index step_stride;
  };

  struct Flags {
    template <class Step>
    HWY_INLINE auto operator[](Place<Step> i) const {
      return values[i] != 0;
    }

    Values values;
  };

 public:
  using Element = Real;
  static constexpr bool adds_in_chains = true;

  struct Row {
    template <class Term>
    HWY_INLINE auto sum(const Term& term) const {
      const Fetcher fetch = part.fetcher_for(loops);
      part.loops_ = ++loops;
      return part.shape_.sum([&](auto step) {
        fetch(index, step);
        return term(at(step));
      });
    }

    template <class Term>
    HWY_INLINE V max(const Term& term) const {
      return part.shape_.max([&](auto step) { return term(at(step)); });
    }

    HWY_INLINE V count() const { return spread<V>(static_cast<Real>(part.shape_.length())); }
    template <class Step>
    HWY_INLINE static bool has(Place<Step> /*i*/) {
      return true;
    }
    template <class Condition>
    HWY_INLINE static bool any(Condition holds) {
      return Math::somewhere(holds);
    }
    template <class Condition>
    HWY_INLINE static bool may_hold(Condition holds) {
      return Math::somewhere(holds);
    }

    template <class Step>
    HWY_INLINE Place<Step> at(Step step) const {
      return {index, step};
    }

    const TilePart& part;
    Index index;
    mutable int loops = 0;
  };

  /// `shape` is the tile's, which the caller may know better. `totals` are its worker's.
  HWY_INLINE TilePart(const Tile& tile, const Strands<Real>& shape, Dense<Real> totals = {})
      : tile_(tile),
        shape_(shape),
        fetch_input_(tile.next_input()),
        has_two_sums_(tile.buffers().sums_of_row == 2),
        fetch_output_(tile.output_lines(!has_two_sums_)),
        totals_(totals) {}

  HWY_INLINE const Problem& problem() const { return tile_.problem(); }
  template <class Step>
  HWY_INLINE static Index row_of(Place<Step> i) {
    return i.strand;
  }
  template <class Step>
  HWY_INLINE static bool has(Place<Step> /*i*/) {
    return true;
  }
  HWY_INLINE static bool any(bool holds) { return holds; }

  HWY_INLINE Values values() const { return values_in(tile_.slot(Buffers::work)); }

  template <class... Steps>
  HWY_INLINE Values input(const Steps&... steps) const {
    const Values x = values_in(tile_.input());
    if (!(is_on(steps) || ...)) return x;
    const Values results = values_in(tile_.slot(Problem::x));
    [&](const auto... bound) {
      for_each([&](auto i) {
        V value = x[i];
        ((value = bound(value, i, i)), ...);
        results.set(i, value);
      });
    }(bind(steps)...);
    return results;
  }

  HWY_INLINE Values load(int tensor) const { return values_in(tile_.operand(tensor)); }
  HWY_INLINE Values load_or(int tensor, Real neutral) const {
    return problem().has(tensor) ? load(tensor) : constant(neutral);
  }
  HWY_INLINE Flags flags(int mask) const { return {load_or(mask, 1)}; }
  HWY_INLINE Flags kept(const DropoutDraw& draw, int index, Index first) const {
    return {draw.is_on() ? values_in(tile_.kept(draw, index, first)) : constant(1)};
  }
  HWY_INLINE Flags marks(int tensor) const { return {values_in(tile_.marks(tensor))}; }

  HWY_INLINE V* statistic(int tensor) const {
    const auto* const data = static_cast<const Real*>(problem().data[tensor]);
    return of_rows(tensor, [&](Index offset) { return data == nullptr ? 0 : data[offset]; });
  }

  template <class Function>
  HWY_INLINE V* of_integer(int tensor, const Function& function) const {
    return of_rows(tensor, [&](Index offset) { return function(tile_.integers(tensor)[offset]); });
  }

  template <class Visit>
  HWY_INLINE void for_each_row(const Visit& visit) const {
    for (Index strand = 0; strand < shape_.count(); ++strand) visit(Row{*this, strand});
  }

  template <class Function>
  HWY_INLINE auto per_row(const Function& function) const {
    using Result = decltype(function(Row{*this, 0}));
    auto* const results =
        reinterpret_cast<Result*>(claim(divide_up(sizeof(Result), HWY_MAX_BYTES), shape_.count()));
    for_each_row([&](const Row& row) { results[row.index] = function(row); });
    return results;
  }

  template <class Value>
  HWY_INLINE void store(int tensor, const Value& value) const {
    const Dense<Real> block = tile_.place_for(tensor, Buffers::spare);
    const Values results = values_in(block);
    for_each([&](auto i) { results.set(i, value(i)); });
    tile_.commit(tensor, block);
  }

  template <class Function>
  HWY_INLINE void zip(int a, int b, int target, const Function& function) const {
    const auto values_of = [&](int tensor) {
      return tensor == Problem::x ? input() : load_or(tensor, 0);
    };
    const Values as = values_of(a);
    const Values bs = values_of(b);
    const auto value = [&](auto i) { return function(i, as[i], bs[i]); };
    if (target != no_tensor && problem().has(target)) return store(target, value);
    for_each(value);
  }

  template <class Summary, class Value, class... Steps>
  HWY_INLINE void output(const Summary* summaries, const Value& value,
                         const Steps&... steps) const {
    const Dense<Real> block = tile_.place_for(Problem::y, Buffers::work);
    const Values results = values_in(block);
    const Fetcher fetch = fetcher_for(loops_);
    tile_.buffers().sums_of_row = loops_;
    [&](const auto... bound) {
      for_each_with([&](Index strand) { return summaries[strand]; },
                    [&](auto i, const Summary& row) {
                      fetch(i.strand, i.step);
                      V result = value(i, row);
                      ((result = bound(result, i, row)), ...);
                      results.set(i, result);
                    });
    }(bind(steps)...);
    tile_.commit(Problem::y, block);
  }

  template <class Summary, class Statistic>
  HWY_INLINE void record(int tensor, const Summary* summaries, const Statistic& statistic) const {
    if (!problem().has(tensor) || tile_.position() > 0) return;
    for_each_row(
        [&](const Row& row) { tile_.record(tensor, row.index, statistic(summaries[row.index])); });
  }

  template <class Term>
  HWY_INLINE void add_to(int total, const Term& term) const {
    if (problem().total[total].data == nullptr) return;
    const Values sums{totals_[total] + tile_.position(), 0, lanes<Real>};
    if (!shape_.across()) return for_each([&](auto i) { sums.set(i, sums[i] + term(i)); });
    for (Index step = 0; step < shape_.length(); ++step) {
      sums.data[step] += shape_.sum_over_rows([&](Index strand) {
        return term(Place<Index>{strand, step});
      });
    }
  }

 private:
  template <class Read>
  HWY_INLINE V* of_rows(int tensor, const Read& read) const {
    return per_row([&](const Row& row) { return tile_.of_rows(tensor, row.index, read); });
  }

  HWY_INLINE Fetcher fetcher_for(int loop) const {
    if (loop == 1) return fetch_output_;
    return loop == (has_two_sums_ ? 2 : 0) ? fetch_input_ : tile_.idle();
  }

  HWY_INLINE Values values_in(Dense<const Real> block) const {
    auto* const data = const_cast<Real*>(block.data);
    return shape_.across() ? Values{data, lanes<Real>, block.pitch}
                           : Values{data, block.pitch, lanes<Real>};
  }

  HWY_INLINE V* claim(Index vectors, Index strands) const {
    if (claimed_ + vectors * strands > Buffers::most_strands * Buffers::vectors_of_strand) {
      throw std::logic_error("quern: a row formula keeps too much for each row");
    }
    return tile_.buffers().per_strand + std::exchange(claimed_, claimed_ + vectors * strands);
  }

  HWY_INLINE Values constant(Real value) const {
    V* const same = claim(1, 1);
    *same = spread<V>(value);
    return {reinterpret_cast<Real*>(same), 0, 0};
  }

  /// Calls `visit(i, of_strand(strand))` in the order of memory.
  template <class OfStrand, class Visit>
  HWY_INLINE void for_each_with(const OfStrand& of_strand, const Visit& visit) const {
    if (shape_.across()) {
      for (Index step = 0; step < shape_.length(); ++step) {
        for (Index strand = 0; strand < shape_.count(); ++strand)
          visit(Place<Index>{strand, step}, of_strand(strand));
      }
      return;
    }
    for_each_row([&](const Row& row) {
      const auto own = of_strand(row.index);
      shape_.for_each_step([&](auto step) { visit(row.at(step), own); });
    });
  }

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) const {
    for_each_with([](Index strand) { return strand; }, [&](auto i, Index /*strand*/) { visit(i); });
  }

  template <class Step>
  HWY_INLINE static bool is_on(const Step& /*step*/) {
    return true;
  }
  template <class Function>
  HWY_INLINE bool is_on(const With<Function>& step) const {
    return problem().has(step.tensor);
  }

  // A step with its operands, as a function of a value, its place and its context.

  template <class Step>
  HWY_INLINE static auto bind(const Step& step) {
    return [&step](V value, auto /*i*/, const auto& context) { return step(value, context); };
  }

  template <class Function>
  HWY_INLINE auto bind(const With<Function>& step) const {
    const Values others = is_on(step) ? load(step.tensor) : Values{};
    return [&step, others](V value, auto i, const auto& /*context*/) {
      return others.data == nullptr ? value : step.function(value, others[i]);
    };
  }

  template <class Function>
  HWY_INLINE static auto bind(const When<Function>& step) {
    return [&step](V value, auto /*i*/, const auto& /*context*/) {
      return step.holds ? step.function(value) : value;
    };
  }

  HWY_INLINE auto bind(const Dropped& step) const {
    const Values kept = step.draw.is_on() ? values_in(tile_.kept(step.draw, step.index)) : Values{};
    return
        [kept, gain = static_cast<Real>(step.draw.gain)](V value, auto i, const auto& /*context*/) {
          return kept.data == nullptr ? value : value * (kept[i] * gain);
        };
  }

  const Tile& tile_;
  Strands<Real> shape_;
  Fetcher fetch_input_;
  bool has_two_sums_;
  Fetcher fetch_output_;
  Dense<Real> totals_;
  mutable Index claimed_ = 0;
  mutable int loops_ = 0;  ///< over a row, so far
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
