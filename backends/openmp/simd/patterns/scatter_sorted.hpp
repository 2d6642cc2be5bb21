// Adds each segment of sorted entries to its row of the table, which is rounded once. A task is the
// segments that begin in a chunk of the entries, and scratch holds a row's compensated sums. So
// that the threads share a long segment, an earlier launch adds up the blocks that lie within one.
#pragma once

#include "backends/openmp/simd/patterns/sort.hpp"
#include "backends/openmp/simd/vector/blocks.hpp"
#include "core/math/compensated_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
class SortedScatter {
  using Real = RealOf<T>;
  using Sum = CompensatedSum<Lanes<Real>>;
  static constexpr int block = 1024;
  static constexpr Index widest = 8192 / sizeof(Real);  ///< of a piece of a row

  struct Sums {
    Sum of[widest / lanes<Real>];
  };

  /// Some columns of one line of a row.
  struct Piece {
    Offsets<2> start;
    Index count;
    Index in_block;  ///< where they lie among a block's sums
  };

 public:
  SortedScatter(const Threads& threads, const Segments& problem)
      : threads_(threads),
        problem_(problem),
        along_(problem.columns.axes[0]),
        lines_(without_axis(problem.columns, 0)),
        pitch_(in_whole(along_.extent, cache_line / sizeof(Real))),
        pieces_(divide_up(along_.extent, widest) * lines_.count) {}

  void run() {
    const Index block_bytes = pitch_ * lines_.count * Index{sizeof(Real)};
    const int length =
        slab_length(problem_, 2 * Index{sizeof(Key)} + divide_up(block_bytes, block));
    const Index blocks_bytes = length / block * block_bytes;
    const auto use = [&](void* workspace) {
      blocks_ = {static_cast<Real*>(workspace), pitch_ * lines_.count};
      SlabSorter sorter(threads_, problem_, length, blocks_[length / block]);
      for_each_slab(problem_, length, [&](Slab slab) {
        slab_ = slab;
        keys_ = sorter.sort(slab);
        if (slab.count >= block)
          share("blocks", block, slab.count / block, &SortedScatter::sum_block);
        const int chunk = static_cast<int>(max(4096 / along_.extent, 1));
        share("sorted", chunk, divide_up(slab.count, chunk), &SortedScatter::add_segments);
      });
    };
    threads_.with_workspace(blocks_bytes + SlabSorter::bytes_for(threads_, length), use);
  }

 private:
  using Task = void (SortedScatter::*)(int, int, const Piece&, Sums&) const;

  void share(const char* name, int chunk, Index chunks, Task task) const {
    const auto work = [&](Index first, Index last, Scratch& scratch) {
      for (Index number = first; number < last; ++number) {
        Index line = number;
        const auto begin = static_cast<int>(divmod(line, chunks)) * chunk;
        const Index col = divmod(line, pieces_ / lines_.count) * widest;
        Piece piece{lines_[line], min(widest, along_.extent - col), line * pitch_ + col};
        for (int i = 0; i < 2; ++i) piece.start.values[i] += col * along_.strides[i];
        (this->*task)(begin, min(begin + chunk, slab_.count), piece, scratch.as<Sums>());
      }
    };
    threads_.share({problem_.operation, name}, chunks * pieces_,
                   slab_.count * (8 + double(problem_.columns.count) / 4), work);
  }

  bool begins_block(int at) const {
    return at % block == 0 && at + block <= slab_.count &&
           row_in(keys_[at]) == row_in(keys_[at + block - 1]);
  }

  T* row_at(int at, const Piece& piece) const {
    return static_cast<T*>(problem_.table) + row_in(keys_[at]) * problem_.row_stride +
           piece.start[0];
  }

  const T* entry_at(int at, const Piece& piece) const {
    return static_cast<const T*>(problem_.list) + slab_.offset_of(problem_, keys_[at]) +
           piece.start[1];
  }

  HWY_FLATTEN void sum_block(int begin, int end, const Piece& piece, Sums& sums) const {
    if (!begins_block(begin)) return;
    for (int at = begin; at < end; ++at) add_entry(at, piece, sums, at == begin);
    for (Index i = 0; i * lanes<Real> < piece.count; ++i)
      store(vector_of(sums.of[i].value()),
            blocks_[begin / block] + piece.in_block + i * lanes<Real>);
  }

  HWY_FLATTEN void add_segments(int at, int end, const Piece& piece, Sums& sums) const {
    const Index unfinished = at > 0 ? row_in(keys_[at - 1]) : -1;
    while (at < end && row_in(keys_[at]) == unfinished) ++at;
    while (at < end) {
      const Index row = row_in(keys_[at]);
      T* const target = row_at(at, piece);
      add(target, along_.strides[0], piece.count, sums, true);
      while (at < slab_.count && row_in(keys_[at]) == row) {
        if (begins_block(at)) {
          add(blocks_[at / block] + piece.in_block, 1, piece.count, sums, false);
          at += block;
        } else {
          add_entry(at++, piece, sums, false);
        }
      }
      for (Index col = 0; col < piece.count; col += lanes<Real>) {
        store_up_to(vector_of(sums.of[col / lanes<Real>].value()), target + col * along_.strides[0],
                    piece.count - col, along_.strides[0]);
      }
    }
  }

  /// It also asks for a later entry and its row, which the processor cannot foresee.
  HWY_INLINE void add_entry(int at, const Piece& piece, Sums& sums, bool is_first) const {
    const int later = min(at + 8, slab_.count - 1);
    const T* const entry = entry_at(later, piece);
    const T* const row = row_at(later, piece);
    const Index bytes = min(piece.count * Index{sizeof(T)}, 1024);
    for (Index byte = 0; byte < bytes + cache_line - 1; byte += cache_line) {
      prefetch(entry, min(byte, bytes - 1));
      prefetch(row, min(byte, bytes - 1));
    }
    add(entry_at(at, piece), along_.strides[1], piece.count, sums, is_first);
  }

  template <class Element>
  HWY_INLINE static void add(const Element* terms, Index stride, Index count, Sums& sums,
                             bool is_first) {
    for (Index col = 0; col < count; col += lanes<Real>) {
      const auto values = lanes_of(load_up_to<Real>(terms + col * stride, count - col, stride));
      Sum& sum = sums.of[col / lanes<Real>];
      is_first ? void(sum = Sum(values)) : sum.add(values);
    }
  }

  const Threads& threads_;
  const Segments& problem_;
  Axis<2> along_;
  IndexMap<2> lines_;  ///< of a row
  Index pitch_;        ///< of a line among a block's sums
  Index pieces_;       ///< of a row
  Dense<Real> blocks_{};
  Slab slab_{};
  const Key* keys_ = nullptr;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
