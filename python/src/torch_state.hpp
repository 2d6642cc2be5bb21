// What a call asks of PyTorch's state for its thread. The functions are looked up once, as that
// would show in a small call's time. The GIL guards them, and they are never released, which would
// need the interpreter.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include <nanobind/nanobind.h>

namespace quern::python {

namespace nb = nanobind;

/// How many threads PyTorch would use for this thread's calls; no limit if it is not imported. It
/// hands that to OpenMP only on the threads that it has met.
inline int torch_thread_limit() {
  static const nb::handle name = nb::str("torch").release();
  static nb::handle get_num_threads;
  if (!get_num_threads) {
    constexpr int no_limit = std::numeric_limits<int>::max();
    const nb::handle torch = PyDict_GetItem(PyImport_GetModuleDict(), name.ptr());
    if (!torch || !nb::hasattr(torch, "get_num_threads")) return no_limit;
    get_num_threads = nb::getattr(torch, "get_num_threads").release();
  }
  return nb::cast<int>(get_num_threads());
}

/// Whether autograd, a subclass, a mode, autocast, a transform or a trace may want to see a call
/// with these arguments. PyTorch must be imported.
inline bool torch_may_watch(const nb::tuple& arguments) {
  static nb::handle has_torch_function;
  static nb::handle any_requires_grad;
  static std::array<nb::handle, 4> is_active;
  if (!has_torch_function) {
    const nb::object state = nb::module_::import_("torch._C");
    const auto kept = [&](const char* name) { return nb::getattr(state, name).release(); };
    is_active = {kept("_len_torch_dispatch_stack"), kept("_is_any_autocast_enabled"),
                 kept("_are_functorch_transforms_active"), kept("_is_tracing")};
    any_requires_grad = kept("_any_requires_grad");
    has_torch_function = kept("_has_torch_function");
  }
  const auto holds = [](const nb::object& answer) {
    if (!answer) throw nb::python_error();
    return PyObject_IsTrue(answer.ptr()) == 1;
  };
  return holds(has_torch_function(arguments)) ||
         holds(nb::steal(PyObject_Call(any_requires_grad.ptr(), arguments.ptr(), nullptr))) ||
         std::ranges::any_of(is_active, [&](nb::handle ask) { return holds(ask()); });
}

}  // namespace quern::python
