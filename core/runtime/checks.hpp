// The run-time checks that operations share, and the wording of their errors.
#pragma once

#include <initializer_list>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string_view>

#include <quern/detail/basic_tensor_ref.hpp>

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

  /// The tensors are addressable, within reach of `memory`, and of one floating-point type.
  void data(Memory memory, std::initializer_list<Named> arguments) const;

  /// `argument` is addressable, within reach of `memory`, and holds one of `types`.
  void elements(Memory memory, const Named& argument,
                std::initializer_list<ElementType> types) const;

  /// As `data` for the pair, but `argument` may also hold float beside a 16-bit `like`.
  void data_or_float(Memory memory, const Named& argument, const Named& like) const;

  /// `argument` is as `elements` asks, in the type in which the data `like` is computed.
  void statistic(Memory memory, const Named& argument, const Named& like) const;

  /// As `elements`, for 32- or 64-bit integers.
  void integers(Memory memory, const Named& argument) const;

  /// `argument` broadcasts to the extents of `target`.
  void broadcasts(const Named& argument, const Named& target) const;

  /// `argument` broadcasts to `extents`, which are those of `what`.
  void broadcasts(const Named& argument, std::string_view what, const Dims& extents) const;

  /// `order` names each dimension of `argument` once.
  void permutation(const Dims& order, const Named& argument) const;

  void rank(const Named& argument, int lowest, int highest = max_rank) const;

  /// The extent to which `inputs` broadcast in dimension `dim`, counted from the last as -1.
  Index broadcast_batch(int dim, std::initializer_list<Named> inputs) const;

  /// `output` has the extents `expected`, which follow from `inputs`.
  void extents(const Named& output, const Dims& expected,
               std::initializer_list<Named> inputs) const;

  /// `value` is finite in the type in which `data` is computed.
  void factor(std::string_view name, double value, ElementType data) const;

  /// `value` is an enumerator of `type`, whose last is `last`.
  template <class Enum>
  void enumerator(std::string_view name, Enum value, std::string_view type, Enum last) const {
    if (value > last) fail(name, " = ", static_cast<int>(value), " is not one of quern::", type);
  }

  /// `output`'s elements are distinct from each other and from those of `inputs`.
  void separate(const Named& output, std::initializer_list<Named> inputs) const;

  /// As `separate`, but `output` may also be the very same tensor as `input`.
  void separate_or_same(const Named& output, const Named& input) const;

 private:
  void reachable(Memory memory, const Named& argument) const;

  static void print(std::ostream& stream, const Dims& dims);
  static void print(std::ostream& stream, const Named& argument);
  static void print(std::ostream& stream, const auto& part) { stream << part; }

  std::string_view operation_;
};

}  // namespace quern::detail
