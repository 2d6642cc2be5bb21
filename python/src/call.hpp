// One call from Python: takes in its arrays, checks that they go together, and runs the work.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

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

  TensorRef input(const char* name, nb::handle array);

  /// An array that is read and written.
  MutableTensorRef updated(const char* name, nb::handle array);

  /// `out`, or if that is None a new row-major array.
  MutableTensorRef output(nb::handle out, const Dims& extents);

  /// `out`, or if that is None a new array in the memory order of `first`, the first input.
  MutableTensorRef output_like(nb::handle out, const TensorRef& first);

  /// A number, which may be a library's scalar if that needs no gradient.
  double factor(const char* name, nb::handle number) const;

  /// Runs `work` without the GIL, and returns the output. Every call ends with this, or throws.
  nb::object run(const Work& work);

 private:
  enum class Use : std::uint8_t { read, write, fresh };

  /// The first input.
  struct Leader {
    const char* name = nullptr;
    nb::handle array;
    const Kind* kind = nullptr;
    ElementType type{};
  };

  MutableTensorRef take(const char* name, nb::handle array, Use use);
  MutableTensorRef fresh(nb::handle shape);
  void admit(const char* name, nb::handle array, const Kind& kind, bool written) const;
  dlpack::Tensor describe(const char* name, nb::handle array, const Kind& kind, Use use);
  void settle_device(const char* name, dlpack::DeviceType type, int device);
  ElementType settle_type(const char* name, nb::handle array, const dlpack::Tensor& tensor);
  [[noreturn]] void fail(PyObject* exception, const char* name, const std::string& problem) const;

  const char* operation_;
  Leader leader_;
  Place place_;
  int taken_ = 0;
  bool finished_ = false;
  std::array<nb::object, 12> capsules_;  ///< keep the exported arrays alive
  nb::object result_;
  const Kind* overwritten_ = nullptr;  ///< the kind of the result, if the caller gave it
};

}  // namespace quern::python
