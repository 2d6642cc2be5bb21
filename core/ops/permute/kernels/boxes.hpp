// Copies between any two layouts. A team owns a box of elements that reaches far enough along the
// finest axes of both, however many those are. It reads the box in the input's order, exchanges it
// through scratch, and writes it in the output's order. Each byte moves once.
//
// A box's edges are powers of two, so each bit of an element's number in it is a step along one
// axis. An element's address is then a sum of two terms: one for its slot, which is a thread on a
// GPU, and one from a table for its turn.
#pragma once

#include <cstddef>
#include <type_traits>

#include "core/base/footprint.hpp"
#include "core/base/tuning.hpp"

namespace quern::detail {

/// A move within a box.
template <class Offset>
struct BoxStep {
  QUERN_INLINE BoxStep operator+(const BoxStep& other) const {
    return {offset + other.offset, place ^ other.place, digits + other.digits};
  }

  alignas(8) Offset offset = 0;  ///< in the tensor, in bytes
  unsigned place = 0;            ///< in scratch, likewise
  unsigned digits = 0;           ///< a field for each axis, with a spare bit above it
};

struct BoxAxis {
  Divisor boxes = Divisor();
  int last = 0;           ///< of the boxes
  Index strides[2] = {};  ///< from one to the next
  unsigned overhang = 0;  ///< of the last beyond the tensor, as digits
};

template <BoxTile Tile, class Offset>
struct Boxes {
  /// The order in which one side goes through a box.
  struct Walk {
    BoxStep<Offset> slot_bits[Tile.slot_bits];
    BoxStep<Offset> turns[1 << Tile.turn_bits];
  };

  const void* x;
  void* y;
  Index count = 1;  ///< below 2^31
  int rank = 0;
  unsigned overhang = 0;  ///< on the axes that one box covers, which are not among `axes`
  unsigned spare_bits = 0;
  BoxAxis axes[max_rank] = {};
  Walk reading = {};
  Walk writing = {};
};

/// An `Offset` holds any element's distance from its box's corner.
template <class Backend, class T, BoxTile Tile, class Offset>
class BoxPermute {
  static constexpr int slots = 1 << Tile.slot_bits;
  static constexpr int turns = 1 << Tile.turn_bits;
  using Walk = typename Boxes<Tile, Offset>::Walk;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = sizeof(Offset) > 4 ? 1 : Tile.resident_teams;

  struct Scratch {
    T elements[slots * turns];
  };

  BoxPermute(const Boxes<Tile, Offset>& boxes, const Footprint& input)
      : boxes_(boxes), input_(input) {}

  Index teams() const { return boxes_.count; }
  Footprints inputs() const { return {input_}; }
  double work() const { return static_cast<double>(boxes_.count) * slots * turns; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    int rank = static_cast<int>(team.rank());
    const T* x = static_cast<const T*>(boxes_.x);
    T* y = static_cast<T*>(boxes_.y);
    unsigned overhang = boxes_.overhang;
    QUERN_UNROLL
    for (int a = 0; a < max_rank; ++a) {
      if (a >= boxes_.rank) break;
      const BoxAxis& axis = boxes_.axes[a];
      const int box = axis.boxes.divmod(rank);
      x += box * axis.strides[0];
      y += box * axis.strides[1];
      if (box == axis.last) overhang += axis.overhang;
    }

    // With the overhang added, an element beyond the tensor has a digit that carries.
    const unsigned spare_bits = boxes_.spare_bits;
    const auto is_inside = [=](unsigned digits) { return ((digits + overhang) & spare_bits) == 0; };
    if (overhang != 0) return copy(team, scratch, x, y, is_inside);
    copy(team, scratch, x, y, [](unsigned /*digits*/) { return true; });
  }

 private:
  template <class Team, class IsInside>
  QUERN_INLINE void copy(const Team& team, Scratch& scratch, const T* x, T* y,
                         const IsInside& is_inside) const {
    for (int slot = team.thread(); slot < slots; slot += threads) {
      const BoxStep start = step_to(boxes_.reading, slot);
      T elements[turns] = {};
      QUERN_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        const BoxStep step = start + boxes_.reading.turns[turn];
        if (is_inside(step.digits)) elements[turn] = at(x, step.offset);
      }
      QUERN_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        at(scratch.elements, (start + boxes_.reading.turns[turn]).place) = elements[turn];
      }
    }
    team.barrier();
    for (int slot = team.thread(); slot < slots; slot += threads) {
      const BoxStep start = step_to(boxes_.writing, slot);
      QUERN_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        const BoxStep step = start + boxes_.writing.turns[turn];
        const T element = at(scratch.elements, step.place);
        if (is_inside(step.digits)) at(y, step.offset) = element;
      }
    }
  }

  template <class Element, class Bytes>
  QUERN_INLINE static Element& at(Element* first, Bytes bytes) {
    using Byte = std::conditional_t<std::is_const_v<Element>, const std::byte, std::byte>;
    return *reinterpret_cast<Element*>(reinterpret_cast<Byte*>(first) + bytes);
  }

  QUERN_INLINE static BoxStep<Offset> step_to(const Walk& walk, int slot) {
    BoxStep<Offset> sum;
    QUERN_UNROLL
    for (int bit = 0; bit < Tile.slot_bits; ++bit) {
      const BoxStep step = walk.slot_bits[bit];
      const unsigned set = slot >> bit & 1;
      sum = sum + BoxStep<Offset>{set * step.offset, set * step.place, set * step.digits};
    }
    return sum;
  }

  Boxes<Tile, Offset> boxes_;
  Footprint input_;
};

}  // namespace quern::detail
