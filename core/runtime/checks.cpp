#include "core/runtime/checks.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>

#include "core/base/numbers.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/overlap.hpp"

namespace quern::detail {
namespace {

/// No memory is this large, and a few such distances still add up within an `Index`.
constexpr Index farthest_byte = Index{1} << 59;

bool offsets_fit(const TensorRef& tensor) {
  Index room = farthest_byte / size_of(tensor.type());
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    Index reach = 0;
    if (__builtin_mul_overflow(tensor.extent(dim) - 1, tensor.stride(dim), &reach)) return false;
    if (reach > room || reach < -room) return false;
    room -= std::abs(reach);
  }
  return true;
}

std::string_view place_name(Memory memory) { return memory == Memory::host ? "host" : "device"; }

}  // namespace

std::optional<Index> checked_product(const Dims& extents) {
  Index product = 1;
  bool overflowed = false;
  for (const Index extent : extents) {
    if (extent < 0) return std::nullopt;
    overflowed |= __builtin_mul_overflow(product, extent, &product);
  }
  const bool empty = std::ranges::find(extents, 0) != extents.end();
  if (overflowed && !empty) return std::nullopt;
  return product;
}

bool is_countable(const Dims& factors) {
  const std::optional<Index> product = checked_product(factors);
  return product && *product <= Index{1} << 60;
}

void Checks::print(std::ostream& stream, const Dims& dims) {
  stream << '[';
  for (int dim = 0; dim < dims.size(); ++dim) stream << (dim > 0 ? ", " : "") << dims[dim];
  stream << ']';
}

void Checks::print(std::ostream& stream, const Named& argument) {
  stream << argument.name << ' ';
  print(stream, argument.tensor.extents());
}

void Checks::addressable(const Named& argument) const {
  const TensorRef& tensor = argument.tensor;
  const std::optional<Index> size = checked_product(tensor.extents());
  if (!size) fail(argument, " has a negative extent, or more elements than 64 bits can count");
  if (*size == 0) return;
  if (tensor.data() == nullptr) fail(argument, " has a null pointer");
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.type()) != 0) {
    fail(argument, " is not aligned to its ", name_of(tensor.type()), " elements");
  }
  if (!offsets_fit(tensor)) {
    fail(argument, " with strides ", tensor.strides(), " reaches beyond any memory");
  }
}

void Checks::floating(const Named& argument) const {
  if (is_floating(argument.tensor.type())) return;
  fail(argument, " holds ", name_of(argument.tensor.type()),
       ", but must hold double, float, float16 or bfloat16");
}

void Checks::holds(const Named& argument, Holds what, const Named& leader) const {
  const ElementType data = leader.tensor.type();
  const ElementType type = argument.tensor.type();
  if (allows(what, data, type)) return;
  const std::string wanted =
      allowed_names(what, data, [](ElementType one) { return name_of(one); });
  if (what != Holds::statistics && wanted == name_of(data)) {
    floating(argument);
    fail(argument, " holds ", name_of(type), ", but ", leader, " holds ", name_of(data));
  }
  if (!follows_data(what)) {
    fail(argument, " holds ", name_of(type), ", but must hold ", wanted);
  }
  fail(argument, " holds ", name_of(type), ", but must hold ", wanted, " beside ", leader);
}

void Checks::reachable(Memory memory, const Named& argument) const {
  const Memory place = argument.tensor.memory();
  if (place != Memory::shared && place != memory) {
    fail(argument, " is in ", place_name(place), " memory, but the call runs on the ",
         place_name(memory));
  }
  addressable(argument);
}

void Checks::broadcasts(const Named& argument, const Named& target) const {
  broadcasts(argument, target.name, target.tensor.extents());
}

void Checks::broadcasts(const Named& argument, std::string_view what, const Dims& extents) const {
  const TensorRef& from = argument.tensor;
  for (int dim = -1; dim >= -from.rank(); --dim) {
    if (-dim > extents.size() ||
        (from.extent(dim) != 1 && from.extent(dim) != extents[extents.size() + dim])) {
      fail(argument, " does not broadcast to ", what, ' ', extents);
    }
  }
}

void Checks::permutation(const Dims& order, const Named& argument) const {
  const int rank = argument.tensor.rank();
  unsigned seen = 0;
  for (const Index dim : order) {
    if (dim >= -rank && dim < rank) seen |= 1U << ((dim + rank) % rank);
  }
  if (order.size() != rank || seen != (1U << rank) - 1) {
    fail("order ", order, " must name each dimension of ", argument, " once");
  }
}

int Checks::dimension(int dim, const Named& argument, bool reduced) const {
  const int rank = std::max(argument.tensor.rank(), reduced ? 1 : 0);
  if (dim < -rank || dim >= rank) fail("dim = ", dim, " is not a dimension of ", argument);
  return dim < 0 ? dim + rank : dim;
}

void Checks::rank(const Named& argument, int lowest, int highest) const {
  const int rank = argument.tensor.rank();
  if (lowest <= rank && rank <= highest) return;
  if (lowest < highest) fail(argument, " must have ", lowest, " to ", highest, " dimensions");
  fail(argument, " must have ", lowest, lowest == 1 ? " dimension" : " dimensions");
}

void Checks::batches_broadcast(int dim, std::initializer_list<Named> inputs) const {
  const Named* deciding = nullptr;
  for (const Named& input : inputs) {
    if (extent_from_end(input.tensor, dim) == 1) continue;
    if (deciding != nullptr && deciding->tensor.extent(dim) != input.tensor.extent(dim)) {
      fail("the batches of ", *deciding, " and ", input, " do not broadcast");
    }
    deciding = &input;
  }
}

void Checks::extents(const Named& argument, const Dims& expected,
                     std::span<const Named> inputs) const {
  if (argument.tensor.extents() == expected) return;
  std::ostringstream reasons;
  for (const Named& input : inputs) {
    reasons << (&input == inputs.data() ? "" : " and ");
    print(reasons, input);
  }
  fail(argument, " must be ", expected, " for ", reasons.str());
}

void Checks::factor(std::string_view name, double value, ElementType data) const {
  const bool in_double = data == ElementType::float64;
  const double largest =
      in_double ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  if (std::isnan(value) || std::abs(value) > largest) {
    fail(name, " = ", value, " must be a finite ", in_double ? "double" : "float");
  }
}

void Checks::distinct(const Named& output) const {
  if (overlaps_itself(output.tensor)) {
    fail(output, " overlaps itself: with strides ", output.tensor.strides(),
         " some of its elements share an address");
  }
}

void Checks::separate(const Named& output, const Named& other, bool may_be_same) const {
  if (may_be_same && are_same(output.tensor, other.tensor)) return;
  if (intersect(output.tensor, other.tensor)) fail(output, " overlaps ", other);
}

}  // namespace quern::detail
