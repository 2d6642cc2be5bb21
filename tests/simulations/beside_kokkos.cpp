// A program that starts and ends Kokkos itself, and calls the C interface in between and after.
#include <Kokkos_Core.hpp>

#include <quern/model.h>

int main(int argc, char** argv) {
  Kokkos::initialize(argc, argv);
  QuernModel* model = nullptr;
  if (quern_model_load("scaled.onnx", quern_as_stored, quern_host, &model) != quern_ok) return 1;
  quern_model_free(model);
  Kokkos::finalize();
  return quern_model_load("scaled.onnx", quern_as_stored, quern_host, &model) == quern_failed ? 0
                                                                                              : 2;
}
