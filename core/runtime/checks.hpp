// The run-time checks that operations share, and the wording of their errors.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string_view>

#include <quern/detail/basic_tensor_ref.hpp>

#include "core/runtime/holds.hpp"

namespace quern::detail {

/// An argument with its name. It prints as `x [3, 4]`.
struct Named {
  std::string_view name;
  TensorRef tensor;
};

/// Nothing if an extent is negative or the product overflows.
std::optional<Index> checked_product(const Dims& extents);

/// Whether the product is at most 2^60, which leaves the kernels room for their sums of positions.
bool is_countable(const Dims& factors);

/// Each check throws `std::invalid_argument`, with the operation's name, unless it holds.
class Checks {
 public:
  explicit Checks(std::string_view operation) : operation_(operation) {}

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    std::ostringstream message;
    message << "quern::" << operation_ << ": ";
    (print(message, parts), ...);
    throw std::invalid_argument(message.str());
  }

  /// Every element has an aligned address, and no count or offset overflows.
  void addressable(const Named& argument) const;

  /// `argument` is addressable, and within reach of `memory`.
  void reachable(Memory memory, const Named& argument) const;

  void floating(const Named& argument) const;

  /// `argument` holds what it should beside the data of `leader`.
  void holds(const Named& argument, Holds what, const Named& leader) const;

  /// `argument` broadcasts to the extents of `target`.
  void broadcasts(const Named& argument, const Named& target) const;

  /// `argument` broadcasts to `extents`, which are those of `what`.
  void broadcasts(const Named& argument, std::string_view what, const Dims& extents) const;

  /// `order` names each dimension of `argument` once.
  void permutation(const Dims& order, const Named& argument) const;

  /// `dim` is a dimension of `argument`, and is returned as counted from the first. For one that is
  /// `reduced`, a tensor of rank 0 is a row.
  int dimension(int dim, const Named& argument, bool reduced = false) const;

  void rank(const Named& argument, int lowest, int highest = max_rank) const;

  /// `inputs` broadcast to each other in dimension `dim`, counted from the last as -1.
  void batches_broadcast(int dim, std::initializer_list<Named> inputs) const;

  /// `argument` has the extents `expected`, which follow from `inputs`.
  void extents(const Named& argument, const Dims& expected, std::span<const Named> inputs) const;
  void same_extents(const Named& argument, const Named& like) const {
    extents(argument, like.tensor.extents(), {&like, 1});
  }

  /// The forward call has left an output in this option.
  void saved(std::string_view name, const std::optional<TensorRef>& option) const {
    if (!option) fail("it needs the option ", name, ", as the forward call wrote it");
  }

  void not_negative(std::string_view name, auto value) const {
    if (value < 0) fail(name, " = ", value, " must not be negative");
  }

  /// `value` is finite in the type in which `data` is computed.
  void factor(std::string_view name, double value, ElementType data) const;

  /// `value` is an enumerator of `type`, whose last is `last`.
  template <class Enum>
  void enumerator(std::string_view name, Enum value, std::string_view type, Enum last) const {
    if (value > last) fail(name, " = ", static_cast<int>(value), " is not one of quern::", type);
  }

  /// No two of `output`'s elements share an address.
  void distinct(const Named& output) const;

  /// `output` shares no element with `other`, unless it `may_be_same` and is the very same tensor.
  void separate(const Named& output, const Named& other, bool may_be_same) const;

 private:
  static void print(std::ostream& stream, const Dims& dims);
  static void print(std::ostream& stream, const Named& argument);
  static void print(std::ostream& stream, const auto& part) { stream << part; }

  std::string_view operation_;
};

}  // namespace quern::detail
