// One call from Python: takes in its arrays, checks that they go together, and runs the work.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "python/src/element_types.hpp"
#include "python/src/kind.hpp"
#include "python/src/runtime.hpp"

namespace quern::python {

/// The first input decides the device, the stream, the element type and the result's kind.
class Call {
 public:
  explicit Call(const char* operation) : operation_(operation) {}
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  TensorRef input(const char* name, nb::handle array, Holds holds = Holds::data);

  /// An option that is read, unless it is None.
  std::optional<TensorRef> option(const char* name, nb::handle array, Holds holds);

  /// An option that is written, unless it is None.
  std::optional<MutableTensorRef> written_option(const char* name, nb::handle array, Holds holds);

  /// The result, in an array that is read and written.
  MutableTensorRef updated(const char* name, nb::handle array, Holds holds = Holds::data);

  /// `out`, or if that is None a new row-major array.
  MutableTensorRef output(nb::handle out, const Dims& extents, Holds holds = Holds::data);

  /// `out`, or if that is None a new array in the memory order of `first`, the first input.
  MutableTensorRef output_like(nb::handle out, const TensorRef& first, Holds holds = Holds::data);

  /// A new row-major array of the type in which the data is computed, beside the result.
  nb::object new_statistics(const Dims& extents) const;

  /// An array that `new_statistics` made.
  MutableTensorRef own_statistics(const char* name, nb::handle array);

  /// A new `(seed, offset)` from the first input's library. The offset is an array or None.
  nb::handle draw_dropout();

  /// A number, which may be a library's scalar if that needs no gradient.
  double factor(const char* name, nb::handle number) const;

  /// Runs `work` without the GIL, and returns the output. Every call ends with this, or throws.
  nb::object run(const Work& work);

  /// The same for a call without arrays.
  void perform(void (*action)());

  /// Raises `exception`, with a text that names the operation and the argument.
  [[noreturn]] void fail(PyObject* exception, const char* name, const std::string& problem) const;

 private:
  enum class Use : std::uint8_t { read, write, fresh };

  /// The first input.
  struct Leader {
    const char* name = nullptr;
    nb::handle array;
    const Kind* kind = nullptr;
    ElementType type{};
  };

  /// An array of the caller's that the call changes.
  struct Written {
    nb::handle array;
    const Kind* kind = nullptr;
  };

  MutableTensorRef take(const char* name, nb::handle array, Use use, Holds holds = Holds::data);
  MutableTensorRef fresh(nb::handle shape);
  template <class... Arguments>
  nb::object ask(const char* name, nb::handle method, const Arguments&... arguments) const;
  void check_memory(const char* name, const TensorRef& tensor, nb::handle end) const;
  dlpack::Tensor describe(const char* name, nb::handle array, const Kind& kind, Use use);
  dlpack::Tensor unpack(const char* name, nb::handle exported_array, Use use) const;
  void settle_device(const char* name, dlpack::DeviceType type, int device);
  ElementType settle_type(const char* name, nb::handle array, const dlpack::Tensor& tensor,
                          Holds holds);

  const char* operation_;
  Leader leader_;
  Place place_;
  int taken_ = 0;
  bool finished_ = false;
  std::array<nb::object, 12> capsules_;  ///< keep the exported arrays alive
  nb::object dropout_draw_;
  nb::object result_;
  std::array<Written, 4> written_;
  int written_count_ = 0;
};

}  // namespace quern::python
