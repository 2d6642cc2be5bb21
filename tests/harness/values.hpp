// Numbers as the tests think of them: dense, row-major doubles on the host.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <limits>
#include <ostream>
#include <string>
#include <vector>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern {

// NOLINTBEGIN(readability-identifier-naming): GoogleTest's name
void PrintTo(const Dims& dims, std::ostream* stream);
void PrintTo(ElementType type, std::ostream* stream);
// NOLINTEND(readability-identifier-naming)

}  // namespace quern

namespace quern::test {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline constexpr std::array<ElementType, 4> data_types = {
    ElementType::float64, ElementType::float32, ElementType::float16, ElementType::bfloat16};

struct Values {
  Dims extents;
  std::vector<double> elements;

  Index size() const { return static_cast<Index>(elements.size()); }
  double& at(const Dims& index);
  TensorRef ref() const { return {elements.data(), Memory::host, extents}; }
  MutableTensorRef mutable_ref() { return {elements.data(), Memory::host, extents}; }
};

Index count_of(const Dims& extents);

/// The index of the element that comes `position`th in row-major order.
Dims index_of(Index position, const Dims& extents);

/// Each element's distance from the first, in row-major order.
std::vector<Index> offsets_of(const Dims& extents, const Dims& strides);

/// As in the library's messages: `[3, 4]`.
std::string text_of(const Dims& dims);

/// Each of `edges`, with the sizes just below and above it.
std::vector<Index> around(std::initializer_list<Index> edges);

Values filled(const Dims& extents, double value);
Values tabulated(const Dims& extents, const std::function<double(const Dims&)>& value_at);
Values mapped(Values values, const std::function<double(double)>& function);

/// `values` broadcast to `extents`, as in NumPy.
Values expanded(const Values& values, const Dims& extents);

/// `function` of each element of `a` and its partner in `b`, which is broadcast to `a`.
Values combined(Values a, const Values& b, const std::function<double(double, double)>& function);

/// Each line along `dim`, which keeps an extent of 1, folded into a number that starts at zero.
Values folded(const Values& values, int dim, const std::function<double(double, double)>& function);

/// Every test starts the random sequence anew, so it draws the same numbers when run alone.
void restart_random_numbers();
void restart_random_numbers(std::uint64_t seed);
Index random_integer(Index lowest, Index highest);
Values uniform(const Dims& extents, double magnitude = 1);

/// From 0 to `count - 1`.
Values random_indices(const Dims& extents, Index count);

/// Ones, with zeros in about a third of the places.
Values random_mask(const Dims& extents);

void store(double value, ElementType type, std::byte* element);
double load(const std::byte* element, ElementType type);

/// The nearest number that `type` holds.
double rounded(double value, ElementType type);
Values rounded(Values values, ElementType type);

struct Limits {
  double epsilon;
  double smallest_subnormal;
  double smallest_normal;
  double largest;
};

Limits limits_of(ElementType type);

}  // namespace quern::test
