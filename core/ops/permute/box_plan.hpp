// Chooses the box of the schedule `boxes`, and the two orders in which a team goes through it.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <utility>

#include "core/ops/permute/kernels/boxes.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail {

template <BoxTile Tile>
class BoxPlanner {
  static constexpr int box_bits = Tile.slot_bits + Tile.turn_bits;

  /// The axes by their numbers, the finest in one tensor first.
  using Order = std::array<int, max_rank>;

  /// The bits of an element's number, the lowest first. Each is known by its bit in the digits.
  using Bits = std::array<int, box_bits>;

  struct Edge {
    Index size() const { return Index{1} << bits; }
    Index boxes() const { return divide_up(axis.extent, size()); }

    Axis<2> axis;
    int bits = 0;
    int field = 0;  ///< the lowest bit of its digit
  };

 public:
  explicit BoxPlanner(const Lines& lines) : lines_(lines), rank_(1 + lines.starts.rank) {
    for (int a = 0; a < rank_; ++a)
      edges_[a].axis = a == 0 ? lines.along : lines.starts.axes[a - 1];
    Order output{};
    std::iota(output.begin(), output.end(), 0);
    Order input = output;
    for (int a = 0; a < rank_; ++a) {
      const auto spacing = [&](int other) { return input_spacing(edges_[other].axis); };
      const auto rest = std::span(input).subspan(a, rank_ - a);
      std::swap(input[a], *std::ranges::min_element(rest, {}, spacing));
    }

    // Each bit goes to the side whose run is shorter.
    for (int bit = 0; bit < box_bits; ++bit) {
      ++edges_[std::min(run_in(output), run_in(input)).second].bits;
    }
    for (int a = 1; a < rank_; ++a) edges_[a].field = edges_[a - 1].field + edges_[a - 1].bits + 1;
    reading_ = bits_in(input);
    writing_ = bits_in(output);
    lay_out_scratch();
  }

  Index count() const {
    Index product = 1;
    for (const Edge& edge : edges()) product *= edge.boxes();
    return product;
  }

  /// The share of the boxes that the tensor fills.
  double fill() const { return lines_.elements() / double(count()) / (1 << box_bits); }

  /// Whether every element lies less than 4 GiB after its box's corner.
  bool is_compact() const {
    Index reach = 0;
    for (const Edge& edge : edges()) {
      const auto& [extent, strides] = edge.axis;
      if (edge.bits > 0 && min(strides[0], strides[1]) < 0) return false;
      reach += (min(edge.size(), extent) - 1) * max(strides[0], strides[1]);
    }
    return reach * size_of(lines_.type) < Index{1} << 32;
  }

  template <class Offset>
  Boxes<Tile, Offset> boxes() const {
    Boxes<Tile, Offset> boxes{.x = lines_.x, .y = lines_.y, .count = count()};
    for (const Edge& edge : edges()) {
      const auto& [extent, strides] = edge.axis;
      const auto overhang = static_cast<unsigned>(edge.boxes() * edge.size() - extent)
                            << edge.field;
      boxes.spare_bits |= 1U << (edge.field + edge.bits);
      if (edge.boxes() == 1) {
        boxes.overhang += overhang;
      } else {
        boxes.axes[boxes.rank++] = {Divisor(edge.boxes()),
                                    static_cast<int>(edge.boxes() - 1),
                                    {strides[0] * edge.size(), strides[1] * edge.size()},
                                    overhang};
      }
    }
    boxes.reading = walk_of<Offset>(reading_, 0);
    boxes.writing = walk_of<Offset>(writing_, 1);
    return boxes;
  }

 private:
  std::span<const Edge> edges() const { return std::span(edges_).first(rank_); }

  /// How many bits of one tensor's finest axes the box covers, and the axis that comes next.
  std::pair<int, int> run_in(const Order& order) const {
    int bits = 0;
    for (const int a : std::span(order).first(rank_)) {
      bits += edges_[a].bits;
      if (edges_[a].boxes() > 1) return {bits, a};
    }
    return {bits, order[rank_ - 1]};
  }

  Bits bits_in(const Order& order) const {
    Bits bits{};
    auto next = bits.begin();
    for (const int a : std::span(order).first(rank_)) {
      for (int bit = 0; bit < edges_[a].bits; ++bit) *next++ = edges_[a].field + bit;
    }
    return bits;
  }

  /// Scratch has the input's order. But each bit that tells a writing subgroup's lanes apart must
  /// also choose the bank, so those that would not are given a bank bit that the others leave free.
  void lay_out_scratch() {
    const int element_bytes = size_of(lines_.type);
    for (int bit = 0; bit < box_bits; ++bit) places_[reading_[bit]] = element_bytes << bit;
    if (Tile.threads == 1) return;
    constexpr unsigned all_banks = 128;
    const auto lane_bits = std::span(writing_).first(5);
    unsigned free = all_banks - std::max(element_bytes, 4);
    for (const int bit : lane_bits) free &= ~places_[bit];
    for (const int bit : lane_bits) {
      if (places_[bit] < all_banks) continue;
      places_[bit] |= free & -free;
      free &= free - 1;
    }
  }

  template <class Offset>
  auto walk_of(const Bits& bits, int tensor) const {
    const auto step = [&](int bit) {
      const Edge* edge = edges_.data();
      while (bit >= edge->field + edge->bits) ++edge;
      const Index distance = Index{1} << (bit - edge->field);
      const Index offset = distance < edge->axis.extent ? distance * edge->axis.strides[tensor] : 0;
      return BoxStep<Offset>{static_cast<Offset>(offset * size_of(lines_.type)), places_[bit],
                             1U << bit};
    };
    typename Boxes<Tile, Offset>::Walk walk;
    for (int bit = 0; bit < Tile.slot_bits; ++bit) walk.slot_bits[bit] = step(bits[bit]);
    for (int bit = 0; bit < Tile.turn_bits; ++bit) {
      const BoxStep added = step(bits[Tile.slot_bits + bit]);
      for (int turn = 0; turn < 1 << bit; ++turn) {
        walk.turns[turn + (1 << bit)] = walk.turns[turn] + added;
      }
    }
    return walk;
  }

  const Lines& lines_;
  int rank_;
  std::array<Edge, max_rank> edges_{};  ///< in the order of the output
  Bits reading_{};
  Bits writing_{};
  std::array<unsigned, box_bits + max_rank> places_{};  ///< for each bit of the digits
};

}  // namespace quern::detail
