#include "core/ops/permute/run_plan.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <span>

#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

constexpr int box_bytes = 32 << 10;
constexpr int most_scratch_bytes = 48 << 10;  ///< with the padding
constexpr int least_input_run = 32;

struct Edge {
  Axis<2> axis;
  int length = 1;
  int pitch = 0;  ///< in scratch
};

class RunPlanner {
 public:
  RunPlanner(const Lines& lines, int batch, int subgroups)
      : lines_(lines),
        batch_(batch),
        subgroups_(subgroups),
        size_(size_of(lines.type)),
        width_(pack_bytes / size_),
        rank_(1 + lines.starts.rank) {
    for (int a = 0; a < rank_; ++a)
      edges_[a].axis = a == 0 ? lines.along : lines.starts.axes[a - 1];
    std::iota(order_.begin(), order_.end(), 0);
    for (int a = 0; a < rank_; ++a) {
      const auto spacing = [&](int other) { return input_spacing(edges_[other].axis); };
      std::swap(order_[a], *std::ranges::min_element(by_input().subspan(a), {}, spacing));
    }
  }

  /// For a box of up to `room` elements. Long runs matter most in the output.
  std::optional<RunBoxes> plan(Index room) {
    if (lines_.along.strides[1] != 1 || edges_[order_[0]].axis.strides[0] != 1) return std::nullopt;
    lengthen_input_runs(min(least_input_run, room / batch_), room);
    lengthen_output_runs(room);
    lengthen_input_runs(room, room);

    RunBoxes boxes{.lines = lines_, .lowest = footprint_of(lines_).first()};
    if (!is_compact() || !lay_out_input(boxes) || !gather_output(boxes)) return std::nullopt;
    // Boxes that share sectors of the input start together.
    for (const int a : by_input()) {
      const auto& [axis, length, pitch] = edges_[a];
      const Index count = divide_up(axis.extent, length);
      if (count == 1) continue;
      boxes.count *= count;
      boxes.steps[boxes.rank++] = {
          Divisor(count), length, axis.extent - length, {axis.strides[0], axis.strides[1]}};
    }
    return boxes.count < Index{1} << 31 ? std::optional(boxes) : std::nullopt;
  }

 private:
  std::span<Edge> edges() { return std::span(edges_).first(rank_); }
  std::span<int> by_input() { return std::span(order_).first(rank_); }

  /// The longest that an edge can be in a box of `room` elements.
  Index room_for(const Edge& edge, Index room) {
    for (const Edge& other : edges()) room /= &other == &edge ? 1 : other.length;
    return max(room, 1);
  }

  /// To the shortest length that needs no more boxes than `most` does, in whole `units` if that is
  /// possible. Returns whether the box then covers the axis.
  static bool lengthen(Edge& edge, Index most, Index unit) {
    const Index extent = edge.axis.extent;
    if (most < extent && most >= unit) most = most / unit * unit;
    const Index even = divide_up(extent, divide_up(extent, most));
    const Index length = min(min(divide_up(even, unit) * unit, most), extent);
    edge.length = max(edge.length, static_cast<int>(length));
    return edge.length == extent;
  }

  void lengthen_input_runs(Index wanted, Index room) {
    for (const int a : by_input()) {
      Edge& edge = edges_[a];
      const Index extent = edge.axis.extent;
      const Index most = min(2 * extent <= 3 * wanted ? extent : wanted, room_for(edge, room));
      if (!lengthen(edge, most, a == order_[0] ? width_ : 1)) return;
      wanted = divide_up(wanted, extent);
    }
  }

  void lengthen_output_runs(Index room) {
    Index run = 1;
    for (Edge& edge : edges().first(min(rank_, 3))) {
      const Index unit = run == 1 ? batch_ : 1;
      if (edge.axis.strides[1] != run || !lengthen(edge, room_for(edge, room), unit)) return;
      run *= edge.length;
    }
  }

  /// Whether an `int` holds every element's distance from its box's corner.
  bool is_compact() {
    double reach = 0;
    for (const auto& [axis, length, pitch] : edges())
      reach += (length - 1) * double(max(std::abs(axis.strides[0]), std::abs(axis.strides[1])));
    return reach < 0x1p30;
  }

  static void cut_runs(RunPieces& pieces, Index count) {
    pieces.count = static_cast<int>(count);
    pieces.of_run = Divisor(count);
  }

  /// Returns whether there was room for it.
  static bool add_digit(RunPieces& pieces, const Edge& edge, int tensor) {
    if (edge.length == 1) return true;
    if (pieces.rank == RunPieces::most) return false;
    pieces.digits[pieces.rank++] = {Divisor(edge.length),
                                    static_cast<int>(edge.axis.strides[tensor]), edge.pitch};
    pieces.count *= edge.length;
    return true;
  }

  /// How many lanes meet on a bank if they are `pitch` apart.
  int conflicts(int pitch) const { return std::gcd(pitch * size_, 128) / max(size_, 4); }

  /// Runs are as far apart in scratch as in memory, up to whole packs, and share no pack. The lanes
  /// will gather along the output's finest axis, which so must spread over the banks.
  bool lay_out_input(RunBoxes& boxes) {
    RunPieces& reading = boxes.reading;
    for (const int a : by_input()) {
      Edge& edge = edges_[a];
      if (edge.axis.strides[0] != reading.run || (a == 0 && conflicts(reading.run) > 4)) break;
      edge.pitch = reading.run;
      reading.run *= edge.length;
    }
    cut_runs(reading, divide_up(reading.run + width_ - 1, width_));
    int reach = reading.run + width_ - 1;
    for (Edge& edge : edges()) {
      if (edge.pitch != 0 || edge.length == 1) continue;
      edge.pitch = reach + static_cast<int>((edge.axis.strides[0] - reach) & (width_ - 1));
      if (conflicts(edge.pitch) > conflicts(width_)) edge.pitch += width_;
      reach = edge.pitch * edge.length;
      if (!add_digit(reading, edge, 0)) return false;
    }
    boxes.volume = reach + width_;
    return boxes.volume * size_ <= most_scratch_bytes;
  }

  bool gather_output(RunBoxes& boxes) {
    RunPieces& writing = boxes.writing;
    int a = 0;
    for (int reach = 0; a < min(rank_, 3) && edges_[a].axis.strides[1] == writing.run; ++a) {
      if (edges_[a].length == 1) break;
      if (a > 0)
        boxes.inverses[a - 1] = static_cast<unsigned>(divide_up(Index{1} << 32, writing.run));
      boxes.pitches[a] = edges_[a].pitch - reach;
      reach = edges_[a].pitch * edges_[a].length;
      writing.run *= edges_[a].length;
    }
    Index runs = 1;
    for (const Edge& edge : edges().subspan(a)) runs *= edge.length;
    const Index pieces =
        subgroups_ / std::gcd(runs >= 4 * subgroups_ ? 0 : runs, Index{subgroups_});
    boxes.piece_length = static_cast<int>(divide_up(writing.run, pieces * batch_)) * batch_;
    cut_runs(writing, divide_up(writing.run, boxes.piece_length));
    return std::ranges::all_of(edges().subspan(a),
                               [&](const Edge& edge) { return add_digit(writing, edge, 1); });
  }

  const Lines& lines_;
  int batch_;
  int subgroups_;
  int size_;   ///< of an element
  int width_;  ///< of a pack
  int rank_;
  std::array<Edge, max_rank> edges_{};  ///< in the order of the output
  std::array<int, max_rank> order_{};   ///< of the input
};

}  // namespace

std::optional<RunBoxes> plan_runs(const Lines& lines, int batch, int subgroups, int processors) {
  const Index largest = box_bytes / size_of(lines.type);
  const auto to_occupy = static_cast<Index>(lines.elements()) / (3 * processors);
  return RunPlanner(lines, batch, subgroups)
      .plan(min(largest, max(to_occupy, Index{subgroups} * batch)));
}

}  // namespace quern::detail
