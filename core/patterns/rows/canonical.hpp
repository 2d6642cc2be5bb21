// From the tensors of an operation to its rows, and what a schedule asks about them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include "core/base/pack.hpp"
#include "core/patterns/rows/problem.hpp"
#include "core/runtime/canonical.hpp"

namespace quern::detail {

template <int Inputs, int Outputs, int Tensors = Inputs + Outputs>
SmallStrides<Tensors> small_strides_of(const Rows<Inputs, Outputs>& rows) {
  const auto& [count, rank, axes] = rows.starts;
  SmallStrides<Tensors> small{.are_valid = rank <= 2 && max(count, rows.along.extent) < 1 << 30,
                              .inner_rows = Divisor(axes[0].extent)};
  for (int i = 0; i < Tensors; ++i) {
    const auto in_bytes = [&](const Axis<Tensors>& axis) {
      const auto bytes = static_cast<std::uint64_t>(axis.strides[i]) * size_of(rows.types[i]);
      small.are_valid = small.are_valid && bytes >> 32 == 0;
      return static_cast<unsigned>(bytes);
    };
    small.bytes[i] = {in_bytes(axes[0]), in_bytes(axes[1]), in_bytes(rows.along)};
  }
  return small;
}

/// The rows along `dim`, counted from the last as -1. Each tensor is null, or broadcasts to the
/// last. The first axis of the starts is the one on which the input is most closely packed.
template <int Inputs, int Outputs, int Tensors = Inputs + Outputs>
Rows<Inputs, Outputs> rows_of(
    std::string_view operation,
    const std::array<const TensorRef*, std::size_t{Inputs + Outputs}>& tensors, int dim) {
  Rows<Inputs, Outputs> rows{.type = tensors.front()->type(), .operation = operation};
  for (int i = 0; i < Tensors; ++i) {
    if (tensors[i] == nullptr) continue;
    rows.types[i] = tensors[i]->type();
    rows.data[i] = const_cast<void*>(tensors[i]->data());
  }
  for (int other = -1; other >= -tensors.back()->rank(); --other) {
    Axis<Tensors> axis{tensors.back()->extent(other)};
    for (int i = 0; i < Tensors; ++i) {
      if (tensors[i] != nullptr) axis.strides[i] = stride_from_end(*tensors[i], other);
    }
    if (other == dim) {
      rows.along = axis;
    } else {
      append(rows.starts, axis);
    }
  }
  rows.starts = simplified(rows.starts);
  Axis<Tensors>* const closest = rows.starts.axes + closest_axis(rows.starts);
  std::rotate(rows.starts.axes, closest, closest + 1);
  rows.small = small_strides_of(rows);
  return rows;
}

/// Whether the input is more closely packed from row to row than along a row.
template <RowProblem Problem>
bool lie_side_by_side(const Problem& rows) {
  return is_finer(rows.starts.axes[0].strides[0], rows.along.strides[0]);
}

/// Whether `tensor` holds the input's type and is contiguous in `direction`, and each of its lines
/// begins as far from a boundary of packs as that of `like`, or on one if there is no `like`.
template <RowProblem Problem>
bool moves_in_packs(const Problem& rows, int width, int tensor, std::optional<int> like = {},
                    Direction direction = Direction::along) {
  const auto& line = direction == Direction::along ? rows.along : rows.starts.axes[0];
  const auto agree = [&](const auto& of) {
    return ((of(tensor) - (like ? of(*like) : 0)) & (width - 1)) == 0;
  };
  const auto keeps_step = [&](const auto& other) {
    return &other == &line || agree([&](int i) { return other.strides[i]; });
  };
  const auto address = [&](int i) {
    return reinterpret_cast<std::intptr_t>(rows.data[i]) >>
           std::countr_zero<unsigned>(size_of(rows.type));
  };
  return rows.types[tensor] == rows.type && (line.strides[tensor] == 1 || line.extent == 1) &&
         agree(address) && keeps_step(rows.along) &&
         std::all_of(rows.starts.axes, rows.starts.axes + rows.starts.rank, keeps_step);
}

/// Whether `holds` for each tensor of a `TensorSet` that is there.
template <class Set, class Problem, class Holds>
bool holds_for_all(const Problem& rows, const Holds& holds) {
  for (int tensor = 0; tensor < Problem::tensors; ++tensor) {
    if (Set::has(tensor) && rows.has(tensor) && !holds(tensor)) return false;
  }
  return true;
}

template <class Problem>
bool needs_general_kernel(const Problem& rows) {
  return !rows.small.are_valid || rows.is_general();
}

/// The most that can be assumed of packs of `width` along the rows.
template <class Problem>
Fit fit_along(const Problem& rows, int width) {
  const auto all_move_like = [&](std::optional<int> like) {
    const auto moves = [&](int tensor) { return moves_in_packs(rows, width, tensor, like); };
    return holds_for_all<typename Problem::Streams>(rows, moves) &&
           holds_for_all<typename Problem::Parameters>(rows, moves);
  };
  if (needs_general_kernel(rows)) return Fit::general;
  // A kernel that goes round the rows keeps whole packs of its parameters in registers.
  const bool may_keep_parameters =
      Problem::totals == 0 || holds_for_all<typename Problem::Parameters>(
                                  rows, [&](int tensor) { return !rows.small.varies(tensor); });
  if (rows.along.extent % width == 0 && all_move_like({}) && may_keep_parameters) return Fit::whole;
  return all_move_like(Problem::y) ? Fit::ragged : Fit::general;
}

/// Whether packs of `width` across the rows are `Fit::whole`.
template <class Problem>
bool fits_across(const Problem& rows, int width) {
  const auto& across = rows.starts.axes[0];
  const auto moves = [&](int tensor) {
    return moves_in_packs(rows, min(width, pack_bytes / size_of(rows.type)), tensor, {},
                          Direction::across);
  };
  const auto is_uniform = [&](int tensor) {
    return rows.types[tensor] == rows.type && across.strides[tensor] == 0;
  };
  return !needs_general_kernel(rows) && across.extent % width == 0 &&
         holds_for_all<typename Problem::Streams>(rows, moves) &&
         holds_for_all<typename Problem::Parameters>(rows, is_uniform);
}

/// Whether all of a tensor's rows together are one contiguous line, as aligned as the output is.
template <class Problem>
bool is_one_line(const Problem& rows, int width, int tensor) {
  Index size = rows.along.extent;
  for (const auto& axis : std::span(rows.starts.axes, rows.starts.rank)) {
    if (axis.strides[tensor] != size) return false;
    size *= axis.extent;
  }
  return moves_in_packs(rows, width, tensor, Problem::y);
}

}  // namespace quern::detail
