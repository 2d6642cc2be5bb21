// Folds of rows that lie side by side, with any leading dimension. A team owns a part of a strip of
// them, or several whole strips, and a thread one row of each. A *line* is the strip's elements at
// one position. Lines stream through a ring in scratch as aligned packs, so that many bytes are
// under way however narrow and misaligned the elements are. Each byte is read once.
//
// If the leading dimension is short, a line takes in several positions, and each row has a member
// for each of those.
#pragma once

#include "core/patterns/rows/canonical.hpp"
#include "core/patterns/rows/kernels/folding.hpp"
#include "core/runtime/schedule.hpp"
#include "core/tile/stretch.hpp"

namespace quern::detail {

/// `Tile.packs` is each thread's share of a stage.
template <class Fold, LineTile Tile>
class FoldedStrips {
  using Backend = typename Fold::Backend;
  using T = typename Fold::Element;
  using Problem = typename Fold::Problem;
  using State = typename Fold::State;
  static constexpr int width = pack_width<T>;
  static constexpr int lines = Tile.packs * width;  ///< of a stage
  static constexpr int stages = Tile.packs > 2 ? 3 : 4;
  static constexpr int longest_part = 1 << 30;
  static constexpr int line_packs = Tile.threads / width;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;

  union Scratch {
    alignas(pack_bytes) T ring[stages][lines * threads];
    State states[threads];  ///< for members, whose team has one strip
  };

  struct Plan {
    Plan(const Problem& rows, int processors)
        : across(rows.starts.axes[0].extent),
          leading(rows.along.strides[Problem::x]),
          planes(without_axis(rows.starts, 0)),
          holds(rows.starts.axes[0].strides[Problem::x] == 1 && leading >= across &&
                rows.along.extent > 0) {
      if (!holds) return;
      const bool is_aligned = moves_in_packs(rows, width, Problem::x, {}, Direction::across);
      reach = is_aligned ? threads : threads - width;
      members = static_cast<int>(max(reach / leading, 1));
      stride = members * leading;
      strips = divide_up(across, reach);
      const Index steps = divide_up(rows.along.extent, members * lines);
      const Index slots = Index{processors} * resident_teams;
      const Index wanted = min(slots / (strips * planes.count), steps / (2 * stages));
      if (take_schedule("strided_ring_split", wanted > 1)) parts = max(wanted, 2);
      parts = max(parts, divide_up(rows.along.extent, longest_part));
      steps_of_part = divide_up(steps, parts);
      strips_of_team = static_cast<int>(
          members > 1 ? 1 : max(min(2 * stages / steps_of_part, strips * planes.count / slots), 1));
    }

    /// Whether half the threads or more have rows and positions.
    bool is_worthwhile(Index length) const {
      return holds && 2 * across * min(members, length / lines + 1) >= strips * threads;
    }

    Index across;   ///< rows of a plane
    Index leading;  ///< from one position to the next
    IndexMap<Problem::tensors> planes;
    bool holds;
    int reach = 0;  ///< of a line, which leaves room for its misalignment
    int members = 1;
    Index stride = 0;  ///< from one line to the next
    Index strips = 0;  ///< of a plane
    int strips_of_team = 1;
    Index parts = 1;
    Index steps_of_part = 0;
  };

  FoldedStrips(const Fold& fold, const Plan& plan)
      : plan_(plan),
        groups_(divide_up(plan.strips, plan.strips_of_team)),
        row_in_line_(plan.members > 1 ? plan.leading : threads),
        fold_(fold) {}

  Index teams() const { return groups_ * plan_.parts * plan_.planes.count; }
  Footprints inputs() const { return footprints_of_lines(fold_.problem); }
  double work() const { return 2 * fold_.problem.elements(); }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    const int thread = team.thread();
    Index plane = team.rank();
    const Index first_row = divmod(plane, groups_) * plan_.strips_of_team * plan_.reach;
    const Index part = divmod(plane, plan_.parts);
    const int rows = clamp_to(plan_.across - first_row, plan_.strips_of_team * plan_.reach);
    const int step_length = plan_.members * lines;
    const Index begin = part * plan_.steps_of_part * step_length;
    const int length = clamp_to(fold_.problem.along.extent - begin,
                                static_cast<int>(plan_.steps_of_part) * step_length);
    const T* const x =
        fold_.input(plan_.planes[plane][Problem::x] + first_row + begin * plan_.leading);
    Feed feed(plan_, x, rows, length, thread);

    team.await_inputs();
    QUERN_UNROLL_BY(1)
    for (int stage = 0; stage < stages - 1; ++stage) feed.fetch(plan_, scratch, stage, thread);

    int member = thread;
    const int own_row = row_in_line_.divmod(member);
    int stage = 0;
    QUERN_UNROLL_BY(1)
    for (int row = own_row; row - own_row < rows; row += plan_.reach) {
      const bool is_real = row < rows && own_row < plan_.reach && member < plan_.members;
      const auto absorb_block = [&](int& done) {
        State state;
        QUERN_UNROLL_BY(1)
        for (int n = 0; n < batches_of_a_block && done < length; ++n, done += step_length) {
          Backend::template await_staging<stages - 2>();
          team.barrier();
          feed.fetch(plan_, scratch, (stage + stages - 1) % stages, thread);
          FoldBatch<Backend, T, lines> batch{begin + done + member, plan_.members, {}};
          const auto load = [&](int line, bool is_there, Pack<T, 1>& element) {
            if (is_there)
              element = {scratch.ring[stage][line * threads + skew_of(plan_, x, line) + thread]};
          };
          const int remaining = length - done - member;
          if (is_real && remaining > 0) {
            batch.fill(remaining, Fold::filler(), load);
            fold_.formula.absorb(state, batch);
          }
          stage = (stage + 1) % stages;
        }
        return state;
      };
      State total;
      QUERN_UNROLL_BY(1)
      for (int done = 0; done < length;) {
        const bool is_first = done == 0;
        const State state = absorb_block(done);
        is_first ? void(total = state) : fold_.formula.merge(total, state);
      }
      if (plan_.members > 1) team.barrier();
      fold_.merge_apart(team, scratch.states, static_cast<int>(plan_.leading), plan_.members,
                        is_real ? member : threads, total);
      if (is_real && member == 0)
        fold_.hand_in(plane * plan_.across + first_row + row, part, total);
    }
  }

 private:
  /// How far a line begins into its first pack. That is the same in all steps and strips.
  QUERN_INLINE static int skew_of(const Plan& plan, const T* x, int line) {
    const auto stride = static_cast<unsigned>(plan.stride);
    return static_cast<int>((misalignment<width>(x) + line % width * stride) % width);
  }

  /// One thread's share of the copies, step by step and strip by strip.
  class Feed {
   public:
    QUERN_INLINE Feed(const Plan& plan, const T* x, int rows, int length, int thread)
        : x_(x),
          end_(length > 0 ? (length - 1) * plan.leading + rows : 0),
          rows_(rows),
          in_line_(thread % line_packs * width - skew_of(plan, x, thread / line_packs)),
          own_(thread / line_packs * plan.stride + in_line_) {}

    QUERN_INLINE void fetch(const Plan& plan, Scratch& scratch, int stage, int thread) {
      const Index stride = plan.stride;
      const int used =
          plan.members > 1 ? static_cast<int>(stride) : min(rows_ - strip_, plan.reach);
      const int count = clamp_to(used - in_line_, width);
      const Index offset = own_ + step_ + strip_;
      T* const target = scratch.ring[stage] + thread * width;
      if (offset >= 0 && offset + (lines - width) * stride + width <= end_) [[likely]] {
        QUERN_UNROLL
        for (int first = 0; first < lines; first += width)
          Backend::stage(target + first * threads, x_ + offset + first * stride, count);
      } else {
        QUERN_UNROLL_BY(1)
        for (int first = 0; first < lines; first += width) {
          const Index at = offset + first * stride;
          stage_pack<Backend>(target + first * threads, x_, at, clamp_to(end_ - at, count));
        }
      }
      Backend::commit_staging();
      step_ += lines * stride;
      if (step_ < end_) return;
      step_ = 0;
      strip_ += plan.reach;
      if (strip_ >= rows_) end_ = -width;
    }

   private:
    const T* x_;
    Index end_;  ///< of all that the team reads
    int rows_;
    int in_line_;
    Index own_;  ///< its first pack in a step
    int strip_ = 0;
    Index step_ = 0;
  };

  Plan plan_;
  Index groups_;  ///< of strips, in a plane
  Divisor row_in_line_;
  Fold fold_;
};

}  // namespace quern::detail
