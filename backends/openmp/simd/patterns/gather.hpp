// Copies rows of the table to the list. A task is a piece of one of the list's lines. Where those
// are rows, it asks for later ones ahead, which the processor cannot foresee.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "backends/openmp/simd/vector/non_temporal.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/segments/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

template <class Integer>
class GatherSchedules {
  static constexpr Index longest_piece = 4096;

 public:
  GatherSchedules(const Threads& threads, const Segments& problem)
      : threads_(threads),
        problem_(problem),
        lines_(problem.lines()),
        size_(size_of(problem.type)) {}

  void run() const {
    const auto& strides = lines_.along.strides;
    if (strides[0] == 1 && strides[1] == 0 && strides[2] == 1 && take_schedule("packed"))
      return copy_rows();
    size_ == 2   ? copy_elements<std::uint16_t>()
    : size_ == 4 ? copy_elements<std::uint32_t>()
                 : copy_elements<std::uint64_t>();
  }

 private:
  /// The same piece of some adjacent lines.
  struct Rows {
    const std::byte* table;
    const Integer* indices;
    std::byte* list;
    Index count;
    Index bytes;
  };

  const Integer* indices() const { return static_cast<const Integer*>(problem_.indices.data); }

  template <class T>
  void copy_elements() const {
    const Index pieces = divide_up(lines_.along.extent, longest_piece);
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      for_each_piece(lines_.starts, pieces, first, last, [&](const Offsets<3>& start, Index piece) {
        const T* const from = static_cast<const T*>(problem_.table) + start[0];
        const Integer* const rows = indices() + start[1];
        T* const to = static_cast<T*>(problem_.list) + start[2];
        const auto [length, steps] = lines_.along;
        const Index row_stride = problem_.row_stride;
        const Index end = min((piece + 1) * longest_piece, length);
        HWY_UNROLL(4)
        for (Index i = piece * longest_piece; i < end; ++i)
          std::memcpy(to + i * steps[2], from + rows[i * steps[1]] * row_stride + i * steps[0],
                      sizeof(T));
      });
    };
    threads_.share({problem_.operation, "scalar"}, lines_.starts.count * pieces,
                   problem_.elements(), work);
  }

  void copy_rows() const {
    const Index bytes = lines_.along.extent * size_;
    const Index longest = 8 * longest_piece;
    const Index pieces = divide_up(bytes, longest);
    const Index lines = lines_.starts.count;
    const Index adjacent = lines_.starts.axes[0].extent;
    const bool non_temporal = outgrows_cache(problem_.elements() * size_) && bytes >= 256;
    const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
      while (first < last) {
        Index piece = first;
        const Index line = divmod(piece, lines);
        const Offsets<3> start = lines_.starts[line];
        const Index at = piece * longest;
        const Rows rows{static_cast<const std::byte*>(problem_.table) + start[0] * size_ + at,
                        indices() + start[1],
                        static_cast<std::byte*>(problem_.list) + start[2] * size_ + at,
                        min(last - first, adjacent - line % adjacent), min(longest, bytes - at)};
        non_temporal ? stream_rows(rows) : move_rows<HWY_MAX_BYTES>(rows);
        first += rows.count;
      }
      if (non_temporal) fence_non_temporal();
    };
    threads_.share({problem_.operation, "packed"}, lines * pieces,
                   double(lines) * (1 + double(bytes) / 48), work);
  }

  /// In moves of the largest `Size` that fits, of which the last may overlap the one before.
  template <Index Size>
  HWY_NOINLINE void move_rows(const Rows& rows) const {
    if constexpr (Size > 2) {
      if (rows.bytes < Size) return move_rows<Size / 2>(rows);
    }
    for_each_row(rows, [last = rows.bytes - Size](const std::byte* from, std::byte* to) {
      const auto move = [&](Index at) {
        constexpr hn::CappedTag<std::uint8_t, Size> tag;
        hn::StoreU(hn::LoadU(tag, reinterpret_cast<const std::uint8_t*>(from + at)), tag,
                   reinterpret_cast<std::uint8_t*>(to + at));
      };
      move(0);
      for (Index at = Size; Size == HWY_MAX_BYTES && at < last; at += Size) move(at);
      move(last);
    });
  }

  HWY_NOINLINE void stream_rows(const Rows& rows) const {
    for_each_row(rows, [&](const std::byte* from, std::byte* to) {
      move_non_temporal(from, rows.bytes, to);
    });
  }

  /// Calls `copy(from, to)`.
  template <class Copy>
  HWY_INLINE void for_each_row(const Rows rows, const Copy& copy) const {
    const Axis<3> across = lines_.starts.axes[0];
    const Index row_bytes = problem_.row_stride * size_;
    const Index table_step = across.strides[0] * size_;
    const Index list_step = across.strides[2] * size_;
    const auto source = [&](Index i) {
      return rows.table + i * table_step + rows.indices[i * across.strides[1]] * row_bytes;
    };
    const Index fetched = min(rows.bytes, 1024);
    const Index lead = 8192 / max(fetched, 128);
    const bool is_cached = problem_.rows <= (1 << 20) / size_ / problem_.columns.count;
    Index i = 0;
    for (; !is_cached && i + lead < rows.count; ++i) {
      const std::byte* const later = source(i + lead);
      for (Index byte = 0; byte < fetched; byte += cache_line) prefetch<Cache::first>(later, byte);
      prefetch<Cache::first>(later, fetched - 1);
      copy(source(i), rows.list + i * list_step);
    }
    for (; i < rows.count; ++i) copy(source(i), rows.list + i * list_step);
  }

  const Threads& threads_;
  const Segments& problem_;
  ListLines lines_;
  int size_;  ///< of an element
};

template <class Real>
void schedule(const Threads& threads, const Gathering& problem) {
  if (problem.indices.type == ElementType::int32)
    return GatherSchedules<std::int32_t>(threads, problem).run();
  GatherSchedules<std::int64_t>(threads, problem).run();
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
