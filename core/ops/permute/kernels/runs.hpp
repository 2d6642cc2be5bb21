// Copies between layouts whose extents are odd or short. A team owns a box of any edges. Its input
// is some contiguous runs, and the aligned packs that cover those are staged in scratch. Its output
// is some runs too, along which the lanes gather their elements, so that they meet at the
// boundaries of sectors. A box that would overhang the tensor is moved back, and repeats a little
// of its neighbour's work; otherwise each byte moves once.
#pragma once

#include "core/base/footprint.hpp"
#include "core/base/team.hpp"
#include "core/tile/sectors.hpp"

namespace quern::detail {

/// Where a piece of a run lies. The first digit of its number counts the pieces of a run.
struct RunPieces {
  struct Digit {
    Divisor count = Divisor();
    int offset = 0;
    int place = 0;
  };

  struct Piece {
    int number;      ///< within its run
    int offset = 0;  ///< of the run in its tensor, from the box's corner
    int place = 0;   ///< and in scratch
  };

  QUERN_INLINE Piece operator[](int number) const {
    Piece piece{of_run.divmod(number)};
    QUERN_UNROLL
    for (int a = 0; a < most; ++a) {
      const bool is_last = a + 1 == most || a + 1 >= rank;
      const int value = is_last ? number : digits[a].count.divmod(number);
      piece.offset += value * digits[a].offset;
      piece.place += value * digits[a].place;
      if (is_last) break;
    }
    return piece;
  }

  static constexpr int most = 3;

  int run = 1;  ///< its length
  int count = 0;
  Divisor of_run = Divisor();
  int rank = 0;
  Digit digits[most] = {};
};

struct RunBoxes {
  struct Step {
    Divisor boxes = Divisor();
    Index edge = 0;
    Index last = 0;  ///< where the last box begins
    Index strides[2] = {};
  };

  /// How far the element at a `position` of an output run is from its first, in scratch. Each
  /// quotient adds what its axis' pitch is beyond the finer axes' reach.
  QUERN_INLINE int place_of(unsigned position) const {
    const auto times = [&](int axis) {
      return static_cast<int>(std::uint64_t{position} * inverses[axis - 1] >> 32) * pitches[axis];
    };
    return static_cast<int>(position) * pitches[0] + times(1) + times(2);
  }

  Lines lines;
  const void* lowest = nullptr;  ///< of the input's elements
  Index count = 1;               ///< below 2^31
  int rank = 0;
  Step steps[max_rank] = {};  ///< on the axes that have several boxes
  int volume = 0;             ///< of the scratch, in elements
  RunPieces reading = {};     ///< in packs
  RunPieces writing = {};     ///< a subgroup for each
  int piece_length = 0;       ///< of those, in whole batches
  int pitches[3] = {};
  unsigned inverses[2] = {};  ///< 2^32 over the first edge of an output run, and over the first two
};

/// A lane gathers `Tile.packs` elements before it stores the first.
template <class Backend, class T, LineTile Tile>
class RunPermute {
  static constexpr int lanes = Backend::subgroup_width;
  static constexpr int width = pack_width<T>;

 public:
  static constexpr int threads = Tile.threads;
  static constexpr int resident_teams = Tile.resident_teams;
  static constexpr bool starts_early = true;
  static constexpr int batch = Tile.packs * lanes;  ///< of a subgroup

  /// The rest of the box follows.
  struct Scratch {
    alignas(pack_bytes) T first;
  };

  explicit RunPermute(const RunBoxes& boxes) : boxes_(boxes) {}

  Index teams() const { return boxes_.count; }
  Footprints inputs() const { return {footprint_of(boxes_.lines)}; }
  double work() const { return boxes_.lines.elements(); }
  TeamShape shape() const { return {threads, boxes_.volume * Index{sizeof(T)}}; }

  template <class Team>
  QUERN_INLINE void operator()(const Team& team, Scratch& scratch) const {
    int rank = static_cast<int>(team.rank());
    const T* x = static_cast<const T*>(boxes_.lines.x);
    T* y = static_cast<T*>(boxes_.lines.y);
    QUERN_UNROLL_BY(1)
    for (int a = 0; a < boxes_.rank; ++a) {
      const RunBoxes::Step& step = boxes_.steps[a];
      const Index first = min(step.boxes.divmod(rank) * step.edge, step.last);
      x += first * step.strides[0];
      y += first * step.strides[1];
    }
    // Every run is as misaligned in scratch as it is in memory.
    const int lead = misalignment<width>(x);
    const int thread = team.thread();
    team.await_inputs();
    QUERN_UNROLL_BY(2)
    for (int pack = thread; pack < boxes_.reading.count; pack += threads)
      read(x, &scratch.first, lead, boxes_.reading[pack]);
    Backend::commit_staging();
    Backend::template await_staging<0>();
    team.barrier();
    QUERN_UNROLL_BY(1)
    for (int piece = thread / lanes; piece < boxes_.writing.count; piece += threads / lanes)
      write(&scratch.first + lead, y, boxes_.writing[piece], thread % lanes);
  }

 private:
  /// Nothing before the input or after a run is read.
  QUERN_INLINE void read(const T* x, T* box, int lead, const RunPieces::Piece& pack) const {
    const int first = pack.number * width - ((lead + pack.place) & (width - 1));
    const int count = min(boxes_.reading.run - first, width);
    const T* const source = x + (pack.offset + first);
    T* const target = box + (lead + pack.place + first);
    if (count <= 0) return;
    if (source >= boxes_.lowest) [[likely]] {
      return Backend::stage(target, source, count);
    }
    QUERN_UNROLL_BY(1)
    for (int i = -first; i < count; ++i) target[i] = source[i];
  }

  QUERN_INLINE void write(const T* box, T* y, const RunPieces::Piece& piece, int lane) const {
    const auto run = static_cast<unsigned>(boxes_.writing.run);
    const int begin = piece.number * boxes_.piece_length;
    const int end = min(begin + boxes_.piece_length, boxes_.writing.run);
    const T* const source = box + piece.place;
    auto position = static_cast<unsigned>(begin + lane - place_in_sector(y + piece.offset));
    T* target = y + (piece.offset + static_cast<int>(position));
    const auto element = [&](unsigned at) { return source[boxes_.place_of(min(at, run - 1))]; };
    QUERN_UNROLL_BY(1)
    for (int left = end - begin; left > 0; left -= batch, position += batch, target += batch) {
      T elements[Tile.packs];
      QUERN_UNROLL
      for (int turn = 0; turn < Tile.packs; ++turn)
        elements[turn] = element(position + turn * lanes);
      QUERN_UNROLL
      for (int turn = 0; turn < Tile.packs; ++turn) {
        if (position + turn * lanes < run) target[turn * lanes] = elements[turn];
      }
    }
    if (end == boxes_.writing.run && position < run) *target = element(position);
  }

  RunBoxes boxes_;
};

}  // namespace quern::detail
