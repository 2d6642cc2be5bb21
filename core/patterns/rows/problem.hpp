// The rows pattern: each row of some tensors is reduced to a mergeable state, and the outputs
// follow from that and the row's elements. An operation's problem derives from `Rows`, numbers its
// tensors, and names a formula, as formula.hpp describes one.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string_view>

#include "core/base/footprint.hpp"

namespace quern::detail {

/// What a kernel may assume of the tensors. For the first two, they are of one type, contiguous in
/// the direction of the packs and have `SmallStrides`, and the problem's `is_general()` is false.
enum class Fit : std::uint8_t {
  whole,   ///< every pack is whole and aligned
  ragged,  ///< each row is equally misaligned in all tensors
  general,
};

enum class Direction : std::uint8_t { along, across };

/// The strides once more, where 32 bits will do: the rows' starts have at most two axes, no stride
/// is negative, and there are fewer than 2^30 rows of fewer than 2^30 elements.
template <int Tensors>
struct SmallStrides {
  struct Bytes {
    unsigned inner;
    unsigned outer;
    unsigned along;
  };

  /// From row to row.
  bool varies(int tensor) const { return (bytes[tensor].inner | bytes[tensor].outer) != 0; }

  bool are_valid = false;
  Divisor inner_rows = Divisor();
  Bytes bytes[Tensors] = {};
};

/// Some of a problem's tensors.
template <int... Tensor>
struct TensorSet {
  QUERN_INLINE static constexpr bool has([[maybe_unused]] int tensor) {
    return ((tensor == Tensor) || ...);
  }
};

/// Tensors that are broadcast to one shape, as a set of rows. The outputs follow the inputs. The
/// first tensor, which decides the type, and the last are always there.
template <int Inputs, int Outputs>
struct Rows {
  static constexpr int inputs = Inputs;
  static constexpr int tensors = Inputs + Outputs;
  static constexpr int x = 0;
  static constexpr int y = tensors - 1;

  // A problem may redefine these. A tensor in neither of the first two sets is a statistic, with an
  // element for each row, or an option that makes the problem general.
  using Streams = TensorSet<x, y>;     ///< those that have an element for each of the input's
  using Parameters = TensorSet<>;      ///< those that are mostly the same for all rows
  using Early = TensorSet<x>;          ///< inputs that a team which sums across rows loads ahead
  using MayBeFloat = TensorSet<>;      ///< beside 16-bit data
  static constexpr double filler = 0;  ///< the input's value in places that hold no element
  static constexpr int totals = 0;
  static constexpr bool sums_across() { return false; }
  /// Whether it has options that only the general kernels take.
  static constexpr bool is_general() { return false; }
  template <class Tuning>
  using Tiles = typename Tuning::Norm;

  double elements() const { return static_cast<double>(along.extent * starts.count); }
  QUERN_INLINE bool has(int tensor) const { return data[tensor] != nullptr; }

  template <class Element>
  QUERN_INLINE Element* at(int tensor, Index offset) const {
    return static_cast<Element*>(data[tensor]) + offset;
  }

  ElementType type;                 ///< the input's
  ElementType types[tensors] = {};  ///< each tensor's
  void* data[tensors] = {};         ///< null for one that is absent
  Axis<tensors> along = {};
  IndexMap<tensors> starts = {};
  SmallStrides<tensors> small = {};
  std::string_view operation = {};
};

/// A sum over all rows, with an element for each position along them. It holds the input's type, or
/// the one in which that is computed.
struct Total {
  void* data = nullptr;  ///< null for one that is not wanted
  ElementType type = ElementType::float32;
  Index stride = 0;
};

/// Where a schedule keeps partial totals. Each worker owns a block of them, to which it adds its
/// rows in order, and the blocks are then added in order. So the bits are the same each time.
struct PartialTotals {
  void* data = nullptr;
  Index workers = 0;
  Index rows = 1;  ///< that a worker takes at a time, each with totals of its own
  Index worker_stride = 0;
  Index total_stride = 0;
  Index row_stride = 0;
  Index position_stride = 1;
};

/// Rows that are also summed across, as the gradient of a weight is.
template <int Inputs, int Outputs, int Totals>
struct SummedRows : Rows<Inputs, Outputs> {
  static constexpr int totals = Totals;

  bool sums_across() const {
    return std::ranges::any_of(total, [](const Total& one) { return one.data != nullptr; });
  }

  Total total[Totals];
  PartialTotals partial = {};
};

/// Rows that each come down to one element of the last tensor. fold.hpp describes their formulas.
template <int Inputs>
struct Folds : Rows<Inputs, 1> {
  static constexpr bool is_costly =
      false;  ///< in arithmetic, which then takes more threads to hide
};

template <class Problem>
concept RowProblem =
    std::derived_from<Problem, Rows<Problem::inputs, Problem::tensors - Problem::inputs>>;

template <class Problem>
concept FoldProblem = RowProblem<Problem> && std::derived_from<Problem, Folds<Problem::inputs>>;

}  // namespace quern::detail
