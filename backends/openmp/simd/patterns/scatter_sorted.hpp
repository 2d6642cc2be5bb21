// Adds each segment of sorted entries to its row of the table, which is rounded once. A task is the
// segments that begin in a chunk of the entries, and scratch holds a row's compensated sums. So
// that the threads share a long segment, an earlier launch adds up the blocks that lie within one.
#pragma once

#include <algorithm>

#include "backends/openmp/simd/patterns/sort.hpp"
#include "backends/openmp/simd/vector/blocks.hpp"
#include "core/math/compensated_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class T>
class SortedScatter {
  using Real = RealOf<T>;
  static constexpr int block = 1024;
  static constexpr int group = 4;
  static constexpr Index widest = 8192 / sizeof(Real);  ///< of a piece of a row

  struct Sums {
    CompensatedSum<Lanes<Real>> of_vectors[widest / lanes<Real>];
    CompensatedSum<Real> of_elements[lanes<Real>];
  };

  /// Some columns of one line of a row.
  struct Piece {
    Offsets<2> start;
    Index count;
    Index in_block;  ///< where they lie among a block's sums
  };

  /// Lines that are added without compensation, in one pass over the sums.
  template <class Element>
  struct Terms {
    const Element* lines[group];
    const Element* later[group];
    int count;
    Index stride;
  };

  /// The line from which the sums start in the first pass, and to which the last one writes.
  template <class Element>
  struct Target {
    Element* line;
    const Element* later;
    Index stride;
    Index count;
    bool is_first;
    bool is_last;
  };

 public:
  SortedScatter(const Threads& threads, const Segments& problem)
      : threads_(threads),
        problem_(problem),
        along_(problem.columns.axes[0]),
        lines_(without_axis(problem.columns, 0)),
        pitch_(in_whole(along_.extent, cache_line / sizeof(Real))),
        pieces_(divide_up(along_.extent, widest) * lines_.count),
        lead_(max(clamp_to(8192 / Index{sizeof(T)} / along_.extent, 32), 1)) {}

  void run() {
    const Index block_bytes = pitch_ * lines_.count * Index{sizeof(Real)};
    const int length =
        slab_length(problem_, 2 * Index{sizeof(Key)} + divide_up(block_bytes, block));
    const Index blocks_bytes = length / block * block_bytes;
    const auto use = [&](void* workspace) {
      blocks_ = {static_cast<Real*>(workspace), pitch_ * lines_.count};
      SlabSorter sorter(threads_, problem_, length, blocks_[length / block]);
      for_each_slab(problem_, length, [&](EntrySlab slab) {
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

  HWY_FLATTEN void sum_block(int at, int end, const Piece& piece, Sums& sums) const {
    if (!begins_block(at)) return;
    Real* const total = blocks_[at / block] + piece.in_block;
    std::fill_n(total, piece.count, Real{0});
    for (const int begin = at; at < end; at += group) {
      const Terms<T> terms = entries_from(at, group, piece);
      add(terms, Target<Real>{total, total, 1, piece.count, at == begin, at + group == end}, sums);
    }
  }

  HWY_FLATTEN void add_segments(int at, int end, const Piece& piece, Sums& sums) const {
    const Index unfinished = at > 0 ? row_in(keys_[at - 1]) : -1;
    while (at < end && row_in(keys_[at]) == unfinished) ++at;
    while (at < end) {
      const Index row = row_in(keys_[at]);
      const auto has = [&](int entry) {
        return entry < slab_.count && row_in(keys_[entry]) == row;
      };
      Target<T> target{
          row_at(at, piece), row_at(after(at), piece), along_.strides[0], piece.count, true, false};
      for (; !target.is_last; target.is_first = false) {
        if (begins_block(at)) {
          const Real* const sum = blocks_[at / block] + piece.in_block;
          const Terms<Real> terms{{sum}, {sum}, 1, 1};
          target.is_last = !has(at += block);
          add(terms, target, sums);
        } else {
          int count = 1;
          while (count < group && (at + count) % block != 0 && has(at + count)) ++count;
          const Terms<T> terms = entries_from(at, count, piece);
          target.is_last = !has(at += count);
          add(terms, target, sums);
        }
      }
    }
  }

  HWY_INLINE Terms<T> entries_from(int at, int count, const Piece& piece) const {
    Terms<T> terms{{}, {}, count, along_.strides[1]};
    for (int i = 0; i < count; ++i) {
      terms.lines[i] = entry_at(at + i, piece);
      terms.later[i] = entry_at(after(at + i), piece);
    }
    return terms;
  }

  /// The entry to fetch while one is added, as the processor cannot foresee where it lies.
  int after(int at) const { return min(at + lead_, slab_.count - 1); }

  /// A partial vector would touch the cache line after a narrow row, so those go one by one.
  template <class Term, class Total>
  HWY_INLINE static void add(const Terms<Term>& terms, const Target<Total> target, Sums& sums) {
    if (target.count < lanes<Real> / 2) {
      return add_by<1>(
          terms, target, sums.of_elements,
          [&](const auto* from, Index, Index) { return load_one<Real>(from); },
          [&](Real sum, Total* to, Index, Index) { *to = static_cast<Total>(sum); });
    }
    add_by<lanes<Real>>(
        terms, target, sums.of_vectors,
        [&](const auto* from, Index count, Index stride) {
          return lanes_of(load_up_to<Real>(from, count, stride));
        },
        [&](Lanes<Real> sum, Total* to, Index count, Index stride) {
          store_up_to(vector_of(sum), to, count, stride);
        });
  }

  template <Index Step, class Term, class Total, class V, class Load, class Store>
  HWY_INLINE static void add_by(const Terms<Term>& terms, const Target<Total> target,
                                CompensatedSum<V>* sum, const Load& load, const Store& store) {
    for (int i = 0; i < terms.count; ++i) prefetch<Cache::first>(terms.later[i], 0);
    prefetch<Cache::first>(target.later, 0);
    for (Index col = 0; col < target.count; col += Step, ++sum) {
      const auto read = [&](const auto* line, Index stride) {
        return load(line + col * stride, target.count - col, stride);
      };
      const Index last = min(col + Step, target.count) - 1;
      for (int i = 0; i < terms.count; ++i)
        prefetch<Cache::first>(terms.later[i] + last * terms.stride, 0);
      prefetch<Cache::first>(target.later + last * target.stride, 0);
      V values = read(terms.lines[0], terms.stride);
      for (int i = 1; i < terms.count; ++i) values += read(terms.lines[i], terms.stride);
      if (target.is_first && target.is_last) {
        values += read(target.line, target.stride);
      } else {
        if (target.is_first) *sum = CompensatedSum<V>(read(target.line, target.stride));
        sum->add(values);
        if (!target.is_last) continue;
        values = sum->value();
      }
      store(values, target.line + col * target.stride, target.count - col, target.stride);
    }
  }

  const Threads& threads_;
  const Segments& problem_;
  Axis<2> along_;
  IndexMap<2> lines_;  ///< of a row
  Index pitch_;        ///< of a line among a block's sums
  Index pieces_;       ///< of a row
  int lead_;
  Dense<Real> blocks_{};
  EntrySlab slab_{};
  const Key* keys_ = nullptr;
};

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
