// The map pattern: each element of the outputs is a function of the same element of the inputs. An
// operation's problem derives from `Map`, and has a member
//
//   template <class Math, class V> struct Formula
//
// which is made from the problem. Its `operator()(each)` calls `each(function)` once, with a
// function that takes a value for each tensor and sets those of the outputs. So many values share
// its tests of the options. Its `reads(tensor)` says which values it needs: the others are zero.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>

#include "core/base/footprint.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/schedule.hpp"

namespace quern::detail {

/// Tensors that are broadcast to one shape, as a set of lines. The outputs follow the inputs.
template <int Inputs, int Outputs>
struct Map {
  static constexpr int inputs = Inputs;
  static constexpr int tensors = Inputs + Outputs;

  // A problem may redefine these.
  static constexpr bool mixes_types = false;      ///< inputs may be masks, and any tensor narrower
  static constexpr bool is_unary = tensors == 2;  ///< it reads one tensor
  static constexpr bool is_bitwise = false;  ///< the formula moves elements without widening them

  double elements() const { return static_cast<double>(along.extent * starts.count); }
  bool has_one_type() const { return std::ranges::count(types, type) == tensors; }

  Label label;
  ElementType type;  ///< the widest of the tensors', which decides that of the arithmetic
  ElementType types[tensors] = {};
  void* data[tensors] = {};
  Axis<tensors> along = {};
  IndexMap<tensors> starts = {};
};

template <class Problem>
concept MapProblem =
    std::derived_from<Problem, Map<Problem::inputs, Problem::tensors - Problem::inputs>>;

/// The longest lines that follow the memory of the last tensor, which has elements. The others
/// broadcast to it.
template <int Inputs, int Outputs>
Map<Inputs, Outputs> map_of(const Label& label,
                            const std::array<TensorRef, std::size_t{Inputs + Outputs}>& tensors) {
  constexpr int count = Inputs + Outputs;
  Map<Inputs, Outputs> map{.label = label, .type = tensors.back().type()};
  for (int i = 0; i < count; ++i) {
    map.types[i] = tensors[i].type();
    map.data[i] = const_cast<void*>(tensors[i].data());
    if (size_of(map.types[i]) > size_of(map.type)) map.type = map.types[i];
  }
  IndexMap<count> axes;
  for (int dim = -1; dim >= -tensors.back().rank(); --dim) {
    Axis<count> axis{tensors.back().extent(dim)};
    for (int i = 0; i < count; ++i) axis.strides[i] = stride_from_end(tensors[i], dim);
    append(axes, axis);
  }
  axes = simplified(axes);
  map.along = axes.axes[0];
  map.starts = without_axis(axes, 0);
  return map;
}

}  // namespace quern::detail
