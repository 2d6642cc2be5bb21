#include "python/src/call.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <span>
#include <thread>

#include "core/base/huge_pages.hpp"
#include "python/src/torch_state.hpp"

namespace quern::python {
namespace {

using dlpack::DeviceType;

/// The kind of GPU that this build serves, if any.
std::optional<DeviceType> served_gpu() {
#if defined(QUERN_WITH_CUDA)
  return DeviceType::cuda;
#elif defined(QUERN_WITH_HIP)
  return DeviceType::rocm;
#else
  return std::nullopt;
#endif
}

std::string text_of(nb::handle object) { return nb::str(object).c_str(); }

std::string dtype_of(nb::handle array) {
  return text_of(nb::getattr(array, "dtype", nb::str("another type")));
}

/// Pinned memory counts as the host's, and managed memory as the GPU's.
DeviceType processor_for(DeviceType memory) {
  if (memory == DeviceType::cuda_host || memory == DeviceType::rocm_host) return DeviceType::cpu;
  return memory == DeviceType::cuda_managed ? DeviceType::cuda : memory;
}

std::string name_of(DeviceType type, int device) {
  if (type == DeviceType::cpu) return "the host";
  if (type == DeviceType::cuda) return "CUDA device " + std::to_string(device);
  if (type == DeviceType::rocm) return "ROCm device " + std::to_string(device);
  return "a device of DLPack type " + std::to_string(static_cast<int>(type));
}

std::optional<ElementType> element_type(nb::handle array, const dlpack::Tensor& tensor) {
  // NumPy cannot export bfloat16, so such an array comes as its bits.
  const bool as_bits = holds(tensor, dlpack::TypeCode::UInt, 2) && dtype_of(array) == "bfloat16";
  return as_bits ? ElementType::bfloat16 : element_type_of(tensor);
}

/// CuPy 14 divides a negative stride in bytes as if it were unsigned. Going back to bytes wraps
/// that round again, and changes no other stride.
Dims strides_of(const dlpack::Tensor& tensor) {
  const int size = tensor.dtype.bits / 8;
  Dims strides;
  for (const Index stride : std::span(tensor.strides, tensor.ndim)) {
    strides.push_back(static_cast<Index>(static_cast<std::uint64_t>(stride) * size) / size);
  }
  return strides;
}

std::byte* first_element(const dlpack::Tensor& tensor) {
  return static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
}

constexpr const char* exports_a_copy = "is exported as a copy, so what is written would be lost";

template <class Action>
void without_gil(const Action& action) {
  // By hand, as taking the GIL back may unwind the thread, which no destructor can let through.
  PyThreadState* const thread = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    action();
  } catch (...) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(thread);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

nb::object tuple_of(const Dims& extents) {
  nb::object tuple = nb::steal(PyTuple_New(extents.size()));
  if (!tuple) throw nb::python_error();
  for (int dim = 0; dim < extents.size(); ++dim) {
    PyTuple_SET_ITEM(tuple.ptr(), dim, nb::int_(extents[dim]).release().ptr());
  }
  return tuple;
}

/// An exiting interpreter ends a daemon thread by unwinding it, with no exception and no GIL. That
/// would abort the process further up, so such a thread sleeps here instead.
Call::~Call() {
  while (!finished_ && std::uncaught_exceptions() == 0) {
    std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

/// Calls a method of a `Kind`. What that raises against the array gets the argument's name.
template <class... Arguments>
nb::object Call::ask(const char* name, nb::handle method, const Arguments&... arguments) const {
  try {
    return method(arguments...);
  } catch (const nb::python_error& error) {
    if (!error.type().is(PyExc_TypeError) && !error.type().is(PyExc_ValueError)) throw;
    fail(error.type().ptr(), name, text_of(error.value()));
  }
}

TensorRef Call::read(const char* name, nb::handle array, Wanted holds) {
  return take(name, array, Use::read, holds);
}

MutableTensorRef Call::written(const char* name, nb::handle array, Wanted holds) {
  return take(name, array, Use::write, holds);
}

MutableTensorRef Call::fresh(const char* name, nb::object& array, const Dims& extents,
                             bool keeps_layout, nb::handle dtype, Wanted holds) {
  const Kind& kind = *leader_.kind;
  array = keeps_layout && !leader_.is_row_major
              ? kind.empty_like(leader_.array, dtype)
              : kind.empty(leader_.array, tuple_of(extents),
                           tuple_of(detail::row_major_strides(extents)), dtype);
  if (array.is_none()) {
    PyErr_Format(PyExc_TypeError, "quern cannot make a new %s: pass %s=",
                 text_of(leader_.array.type().attr("__name__")).c_str(), name);
    throw nb::python_error();
  }
  return made(name, array, holds);
}

MutableTensorRef Call::made(const char* name, nb::handle array, Wanted holds) {
  const MutableTensorRef tensor = take(name, array, Use::fresh, holds);
  if (place_.is_host())
    detail::prefer_huge_pages(tensor.data(), tensor.size() * size_of(tensor.type()));
  return tensor;
}

nb::handle Call::draw_dropout() {
  return dropout_draw_ = ask("dropout", leader_.kind->methods.attr("draw_dropout"), leader_.array);
}

double Call::factor(const char* name, nb::handle number) const {
  if (PyFloat_Check(number.ptr()) == 0 && PyLong_Check(number.ptr()) == 0) {
    if (const Kind* kind = kind_of(number)) ask(name, kind->methods.attr("admit_factor"), number);
  }
  double value = 0;
  if (!nb::try_cast(number, value)) {
    fail(PyExc_TypeError, name,
         std::string("must be a real number, not ") + nb::repr(number).c_str());
  }
  return value;
}

void Call::run(const Work& work) {
  if (place_.is_host()) place_.most_threads = torch_thread_limit();
  without_gil([&] { run_at(place_, work); });
  for (const Written& written : written_) written.kind->note_write(written.array);
  finished_ = true;
}

void Call::perform(void (*action)()) {
  without_gil(action);
  finished_ = true;
}

MutableTensorRef Call::take(const char* name, nb::handle array, Use use, Wanted holds) {
  const Kind* kind = kind_of(array);
  if (kind == nullptr) {
    fail(PyExc_TypeError, name,
         "must be an array that supports DLPack, not " + text_of(array.type().attr("__name__")));
  }
  if (taken_ == 0) leader_ = {.name = name, .array = array, .kind = kind};
  const nb::object end_of_memory =
      use == Use::fresh ? nb::none() : ask(name, kind->admit, array, use == Use::write);
  if (use == Use::write) written_.push_back({.array = array, .kind = kind});

  const dlpack::Tensor tensor = describe(name, array, *kind, use);
  const ElementType type = settle_type(name, array, tensor, holds);
  if (tensor.ndim > max_rank) {
    fail(PyExc_ValueError, name,
         "has " + std::to_string(tensor.ndim) + " dimensions, more than " +
             std::to_string(max_rank));
  }
  const Dims extents(std::span(tensor.shape, tensor.ndim));
  const MutableTensorRef taken(
      first_element(tensor), type, place_.is_host() ? Memory::host : Memory::device, extents,
      tensor.strides == nullptr ? detail::row_major_strides(extents) : strides_of(tensor));
  if (!end_of_memory.is_none()) check_memory(name, taken, end_of_memory);
  if (taken_++ == 0) leader_.is_row_major = taken.strides() == detail::row_major_strides(extents);
  return taken;
}

void Call::check_memory(const char* name, const TensorRef& tensor, nb::handle end) const {
  Index last = 0;
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.extent(dim) == 0) return;
    last += (tensor.extent(dim) - 1) * std::max<Index>(tensor.stride(dim), 0);
  }
  const auto bytes = static_cast<std::uintptr_t>((last + 1) * size_of(tensor.type()));
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) + bytes > nb::cast<std::uintptr_t>(end)) {
    fail(PyExc_ValueError, name, "has no memory for some elements: its storage is too small");
  }
}

dlpack::Tensor Call::describe(const char* name, nb::handle array, const Kind& kind, Use use) {
  // Only the library whose stream it is can order later work after this call.
  const bool on_own_stream = kind.has_streams && kind.methods.is(leader_.kind->methods);
  place_.wait = place_.wait || !on_own_stream;

  if (on_own_stream && kind.exchange != nullptr) {
    dlpack::Tensor tensor{};
    if (kind.exchange->describe(array.ptr(), &tensor) != 0) throw nb::python_error();
    settle_device(name, static_cast<DeviceType>(tensor.device.device_type),
                  tensor.device.device_id);
    return tensor;
  }

  const nb::object device = array.attr("__dlpack_device__")();
  settle_device(name, static_cast<DeviceType>(nb::cast<int>(nb::int_(device[0]))),
                nb::cast<int>(device[1]));
  // DLPack spells CUDA's default stream 1, and ROCm's 0.
  const bool legacy = place_.stream == 0 && type_ == DeviceType::cuda;
  const nb::object stream = place_.is_host() ? nb::none() : nb::cast(legacy ? 1 : place_.stream);
  const auto new_capsule = [&] {
    if (use == Use::read) return kind.methods.attr("export")(array, stream);
    return ask(name, kind.methods.attr("export_in_place"), array, stream);
  };
  const dlpack::Tensor tensor = unpack(name, capsules_.emplace_back(new_capsule()), use);
  // A producer need not own up to a copy, but two copies that are both alive cannot coincide.
  if (use != Use::read && kind.may_export_copies &&
      first_element(unpack(name, new_capsule(), use)) != first_element(tensor)) {
    fail(PyExc_ValueError, name, exports_a_copy);
  }
  return tensor;
}

dlpack::Tensor Call::unpack(const char* name, nb::handle exported_array, Use use) const {
  PyObject* const capsule = exported_array.ptr();
  if (PyCapsule_IsValid(capsule, dlpack::unversioned_name) != 0) {
    return *static_cast<dlpack::Tensor*>(PyCapsule_GetPointer(capsule, dlpack::unversioned_name));
  }
  const auto* exported =
      static_cast<dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule, dlpack::versioned_name));
  if (exported == nullptr) throw nb::python_error();
  if (exported->version.major != 1) fail(PyExc_BufferError, name, "is not of DLPack version 1");
  if (use == Use::write && (exported->flags & dlpack::VersionedTensor::read_only) != 0) {
    fail(PyExc_ValueError, name, "is read-only");
  }
  if (use != Use::read && (exported->flags & dlpack::VersionedTensor::is_copied) != 0) {
    fail(PyExc_ValueError, name, exports_a_copy);
  }
  return exported->tensor;
}

void Call::settle_device(const char* name, DeviceType type, int device) {
  type = processor_for(type);
  if (type == DeviceType::cpu) {
    device = 0;
  } else if (type != served_gpu()) {
    std::string spaces;
    for (const std::string& space : bindings::space_names())
      spaces.append(spaces.empty() ? "" : ", ").append(space);
    fail(PyExc_ValueError, name,
         "is on " + name_of(type, device) + ", which this build (" + spaces + ") cannot serve");
  }
  if (taken_ == 0) {
    type_ = type;
    place_.is_gpu = type != DeviceType::cpu;
    place_.device = device;
    if (!place_.is_host()) place_.stream = nb::cast<std::uintptr_t>(leader_.kind->stream(device));
  } else if (type != type_ || device != place_.device) {
    fail(PyExc_ValueError, name,
         "is on " + name_of(type, device) + ", but " + leader_.name + " is on " +
             name_of(type_, place_.device) + ": the arrays must share a device");
  }
}

ElementType Call::settle_type(const char* name, nb::handle array, const dlpack::Tensor& tensor,
                              Wanted holds) {
  const std::optional<ElementType> type = element_type(array, tensor);
  const auto refuse = [&](const std::string& reason) {
    fail(PyExc_TypeError, name,
         std::string("has dtype ").append(dtype_of(array)).append(", but ").append(reason));
  };
  if (!holds) {
    if (!type) refuse("must be a floating type, bool, int32 or int64");
    return *type;
  }
  if (taken_ == 0) {
    if (!type || !is_floating(*type)) refuse("must be float64, float32, float16 or bfloat16");
    leader_.type = *type;
  }
  if (!type || !allows(*holds, leader_.type, *type)) {
    const std::string demand =
        std::string("must be ").append(allowed_names(*holds, leader_.type, dtype_name));
    if (!follows_data(*holds)) refuse(demand);
    refuse(std::string(leader_.name) + " has " + dtype_of(leader_.array) + ", so it " + demand);
  }
  return *type;
}

void Call::fail(PyObject* exception, const char* name, const std::string& problem) const {
  PyErr_Format(exception, "quern.%s: %s %s", operation_, name, problem.c_str());
  throw nb::python_error();
}

}  // namespace quern::python
