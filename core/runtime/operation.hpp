// An operation is described once, by a struct that holds the arguments of a call and has
//
//   name
//   arguments()              a table of them, in the order of PyTorch's operator
//   result_extents(checks)   checks only ranks, and copies each extent from an input, or gives 1
//   check(checks, extents)   what the table cannot say of the inputs and the options
//   enqueue(executor)        makes the canonical problem, and hands it on
//
// and perhaps `keeps_layout`, if a new result should lie in memory as the first input does. The
// checks of types, options and overlap follow from the table, and so do the Python binding and
// PyTorch's schemas. As `result_extents` only copies, it also serves PyTorch's symbolic sizes.
//
// A backward call derives from its forward call's description, and so has that one's checks and
// result's extents. Its table has other tensors, which take their extents from those or an input.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include <quern/detail/entry_points.hpp>

#include "core/runtime/checks.hpp"
#include "core/runtime/holds.hpp"

namespace quern::detail {

enum class Use : std::uint8_t {
  plain,
  in_place,       ///< an input and an output that both have this may be the very same tensor
  updated,        ///< the same, for a result that is also read
  given,          ///< a result that no caller can leave out, as it decides the extents
  scales_result,  ///< a factor of the result's old values
  column,         ///< a statistic that may keep the result's last dimension, as 1
};

/// The first tensor decides the type. The one `MutableTensorRef` is the result. A further output
/// has the result's extents, less the last if it holds statistics.
struct Argument {
  template <class... Types>
  using PointerTo = std::variant<Types*...>;

  template <class Type>
  Type* as() const {
    const auto* pointer = std::get_if<Type*>(&place);
    return pointer == nullptr ? nullptr : *pointer;
  }

  const char* name = nullptr;
  PointerTo<TensorRef, std::optional<TensorRef>, MutableTensorRef, std::optional<MutableTensorRef>,
            bool, int, Index, double, std::optional<double>, Dims, Activation, Causal, Precision,
            Window, Dropout>
      place = {};
  Holds holds = Holds::data;
  Use use = Use::plain;
  /// For an output that the call may cover only in part. A caller that has just made it says so
  /// here, and the rest then becomes 0, or -inf in statistics.
  bool* is_new = nullptr;
  /// In a backward call: the tensor whose extents it has, or `the_result`.
  const char* like = nullptr;
};

inline constexpr const char* the_result = "";

/// An upstream gradient, or an output of the forward call that was saved.
template <class Tensor>
Argument like_result(const char* name, Tensor* place, Holds holds = Holds::data,
                     Use use = Use::plain) {
  return {.name = name, .place = place, .holds = holds, .use = use, .like = the_result};
}

/// The gradient of the input `like`.
template <class Tensor>
Argument like_input(const char* name, Tensor* place, const char* like, Holds holds = Holds::data,
                    Use use = Use::plain) {
  return {.name = name, .place = place, .holds = holds, .use = use, .like = like};
}

class Arguments {
 public:
  static constexpr int most = 28;

  Arguments(std::initializer_list<Argument> first) { append(first); }

  void append(std::initializer_list<Argument> more) {
    for (const Argument& argument : more) push_back(argument);
  }
  void push_back(const Argument& argument) { all_.at(size_++) = argument; }
  const Argument* begin() const { return all_.data(); }
  const Argument* end() const { return all_.data() + size_; }
  int size() const { return size_; }

 private:
  std::array<Argument, most> all_;
  int size_ = 0;
};

/// What a tensor argument is until it is given.
inline MutableTensorRef unset() {
  return {nullptr, ElementType::float32, Memory::host, Dims(), Dims()};
}

/// A call of any operation. Its checks throw `std::invalid_argument`.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual const char* name() const = 0;
  virtual bool keeps_layout() const = 0;
  virtual Arguments arguments() = 0;
  virtual Dims result_extents() const = 0;

  void check_input_types(const Arguments& all) const;

  /// Checks all else that needs no memory but the outputs' extents, and returns those of the
  /// result.
  Dims check_inputs(const Arguments& all) const;

  /// Checks everything, and enqueues the work unless the executor is `only_check`.
  void run(const Executor& executor);

 private:
  virtual void check(const Checks& checks, const Dims& extents) const = 0;
  virtual void enqueue(const Executor& executor) const = 0;
};

/// With no instance, for the reference.
inline constexpr Executor only_check{.instance = {}, .memory = Memory::host};

template <class Call>
class Described final : public Operation {
 public:
  Described() = default;
  explicit Described(Call call) : call_(std::move(call)) {}

  const char* name() const override { return Call::name; }
  bool keeps_layout() const override {
    if constexpr (requires { Call::keeps_layout; })
      return Call::keeps_layout;
    else
      return false;
  }
  Arguments arguments() override { return call_.arguments(); }
  Dims result_extents() const override { return call_.result_extents(Checks(Call::name)); }

 private:
  void check(const Checks& checks, const Dims& extents) const override {
    call_.check(checks, extents);
  }
  void enqueue(const Executor& executor) const override { call_.enqueue(executor); }

  Call call_;
};

template <class Call>
void run(const Executor& executor, Call call) {
  Described<Call>(std::move(call)).run(executor);
}

/// Each makes a call with no tensors, and with the defaults of its options.
using Descriptions = std::vector<std::unique_ptr<Operation> (*)()>;

template <class... Calls>
Descriptions describe() {
  return {+[]() -> std::unique_ptr<Operation> { return std::make_unique<Described<Calls>>(); }...};
}

inline Descriptions joined(std::initializer_list<Descriptions> families) {
  Descriptions all;
  for (const Descriptions& family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

/// Those of every family's `describe_<family>()`. The build writes this function.
Descriptions describe_all();

}  // namespace quern::detail
