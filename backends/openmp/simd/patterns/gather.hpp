// Copies rows of the table to the list. A task is a piece of one of the list's lines. Where those
// lie along rows, it asks for the row of a later line, which the processor cannot foresee.
#pragma once

#include <cstdint>

#include "backends/openmp/simd/vector/copies.hpp"
#include "backends/openmp/simd/vector/positions.hpp"
#include "core/patterns/segments/problem.hpp"

HWY_BEFORE_NAMESPACE();
namespace quern::detail::simd::QUERN_SIMD_TARGET {

/// `T` has the size of an element.
template <class T, class Integer>
void gather_lines(const Threads& threads, const Segments& problem) {
  constexpr Index length = 4096;
  constexpr Index lead = 8;  // lines
  const ListLines lines = problem.lines();
  const Axis<3> along = lines.along;
  const Axis<3> across = lines.starts.axes[0];
  const Index pieces = divide_up(along.extent, length);
  const bool in_runs = along.strides[0] == 1 && along.strides[1] == 0 && along.strides[2] == 1 &&
                       take_schedule("packed");
  const bool non_temporal = outgrows_cache(problem.elements() * sizeof(T)) && along.extent >= 64;
  const Index fetched =
      in_runs && lines.starts.rank == 1 ? min(along.extent * sizeof(T), 1024U) : 0;

  const auto work = [&](Index first, Index last, Scratch& /*scratch*/) {
    const auto* const table = static_cast<const T*>(problem.table);
    const auto* const indices = static_cast<const Integer*>(problem.indices.data);
    const Index row_stride = problem.row_stride;
    Index remaining = (last - first) / pieces;
    const auto copy = [&](const Offsets<3>& start, Index piece) {
      const Index at = piece * length;
      const Index count = min(length, along.extent - at);
      const T* const from = table + start[0] + at * along.strides[0];
      const Integer* const rows = indices + start[1] + at * along.strides[1];
      T* const to = static_cast<T*>(problem.list) + start[2] + at * along.strides[2];
      if (!in_runs) {
        HWY_UNROLL(4)
        for (Index i = 0; i < count; ++i)
          to[i * along.strides[2]] =
              from[rows[i * along.strides[1]] * row_stride + i * along.strides[0]];
        return;
      }
      if (fetched > 0 && --remaining > lead) {
        const T* const later = from + rows[lead * across.strides[1]] * row_stride;
        for (Index byte = 0; byte < fetched; byte += cache_line) prefetch(later, byte);
        prefetch(later, fetched - 1);
      }
      copy_run(from + *rows * row_stride, to, count, non_temporal);
    };
    for_each_piece(lines.starts, pieces, first, last, copy);
    if (non_temporal) fence_non_temporal();
  };
  threads.share({problem.operation, in_runs ? "packed" : "scalar"}, lines.starts.count * pieces,
                problem.elements() / (in_runs ? 8 : 1) + double(lines.starts.count), work);
}

template <class Real>
void schedule(const Threads& threads, const Gathering& problem) {
  const auto gather = [&]<class T>(T /*tag*/) {
    if (problem.indices.type == ElementType::int32)
      return gather_lines<T, std::int32_t>(threads, problem);
    gather_lines<T, std::int64_t>(threads, problem);
  };
  size_of(problem.type) == 2 ? gather(std::uint16_t{}) : gather(Real{});
}

}  // namespace quern::detail::simd::QUERN_SIMD_TARGET
HWY_AFTER_NAMESPACE();
