// One call from Python: takes in its arrays, checks that they go together, and runs the work.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bindings/runtime/runtime.hpp"
#include "core/runtime/holds.hpp"
#include "python/src/element_types.hpp"
#include "python/src/kind.hpp"

namespace quern::python {

using bindings::Place;
using bindings::Work;
using detail::Holds;

/// What an array must hold beside the first input. Unset: any type that a tensor can have.
using Wanted = std::optional<Holds>;

nb::object tuple_of(const Dims& extents);

/// The first input decides the device, the stream, the element type and the result's kind.
class Call {
 public:
  explicit Call(const char* operation) : operation_(operation) {}
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  TensorRef read(const char* name, nb::handle array, Wanted holds);
  MutableTensorRef written(const char* name, nb::handle array, Wanted holds);

  /// Sets `array` to a new one: row-major, or with `keeps_layout` in the order of the first input,
  /// whose extents it then has. Its `dtype` is a name, or None for that of the first input.
  MutableTensorRef fresh(const char* name, nb::object& array, const Dims& extents,
                         bool keeps_layout, nb::handle dtype, Wanted holds);

  /// A dense array that has just been made for this call.
  MutableTensorRef made(const char* name, nb::handle array, Wanted holds);

  const Place& place() const { return place_; }

  /// For a call that has no arrays to say where it runs.
  void move_to(const Place& place) { place_ = place; }

  ElementType data_type() const { return leader_.type; }

  /// A new `(seed, offset)` from the first input's library. The offset is an array or None.
  nb::handle draw_dropout();

  /// A number, which may be a library's scalar if that needs no gradient.
  double factor(const char* name, nb::handle number) const;

  /// Runs `work` without the GIL. Every call ends with this, or throws.
  void run(const Work& work);

  /// The same for a call without arrays.
  void perform(void (*action)());

  /// The same for a call that has nothing to run.
  void finish() { finished_ = true; }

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
    bool is_row_major = false;
  };

  /// An array of the caller's that the call changes.
  struct Written {
    nb::handle array;
    const Kind* kind = nullptr;
  };

  MutableTensorRef take(const char* name, nb::handle array, Use use, Wanted holds);
  template <class... Arguments>
  nb::object ask(const char* name, nb::handle method, const Arguments&... arguments) const;
  void check_memory(const char* name, const TensorRef& tensor, nb::handle end) const;
  dlpack::Tensor describe(const char* name, nb::handle array, const Kind& kind, Use use);
  dlpack::Tensor unpack(const char* name, nb::handle exported_array, Use use) const;
  void settle_device(const char* name, dlpack::DeviceType type, int device);
  ElementType settle_type(const char* name, nb::handle array, const dlpack::Tensor& tensor,
                          Wanted holds);

  const char* operation_;
  Leader leader_;
  Place place_;
  dlpack::DeviceType type_ = dlpack::DeviceType::cpu;
  int taken_ = 0;
  bool finished_ = false;
  std::vector<nb::object> capsules_;  ///< keep the exported arrays alive
  nb::object dropout_draw_;
  std::vector<Written> written_;
};

}  // namespace quern::python
