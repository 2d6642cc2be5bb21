// PyTorch hands its thread limit to OpenMP only on the threads that it has met.
#pragma once

#include <limits>

#include <nanobind/nanobind.h>

namespace quern::python {

namespace nb = nanobind;

/// How many threads PyTorch would use for this thread's calls; no limit if it is not imported.
inline int torch_thread_limit() {
  // The GIL guards these. They are never released, as that would need the interpreter.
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

}  // namespace quern::python
