#include <cstdlib>
#include <cstring>
#include <mutex>

#include <quern/model.h>

#include "bindings/runtime/runtime.hpp"
#include "core/model/runner.hpp"

namespace quern::bindings {
namespace {

using detail::model::Quoted;
using detail::model::require;
using detail::model::Runner;

static_assert(quern_int64 == static_cast<int>(ElementType::int64) && quern_max_rank == max_rank);

#if defined(QUERN_WITH_CUDA) || defined(QUERN_WITH_HIP)
constexpr bool has_gpu = true;
#else
constexpr bool has_gpu = false;
#endif

thread_local std::string message;

template <class Action>
QuernStatus status_of(const Action& action) noexcept {
  const auto failure = [](QuernStatus status, const std::exception& error) {
    message = error.what();
    return status;
  };
  try {
    action();
    return quern_ok;
  } catch (const std::invalid_argument& error) {
    return failure(quern_invalid, error);
  } catch (const std::filesystem::filesystem_error& error) {
    return failure(quern_unreadable, error);
  } catch (const std::exception& error) {
    return failure(quern_failed, error);
  }
}

template <class Pointer>
Pointer given(Pointer pointer, const char* name) {
  require(pointer != nullptr, "quern: ", name, " is NULL");
  return pointer;
}

template <class Element>
std::span<const Element> list_of(int count, const Element* first, const char* name) {
  require(count >= 0, "quern: the number of ", name, " is negative");
  return {count == 0 ? first : given(first, name), static_cast<std::size_t>(count)};
}

/// A caller may have stored any integer there.
int number_of(const QuernType& type) {
  int number = 0;
  static_assert(sizeof number == sizeof type);
  std::memcpy(&number, &type, sizeof number);
  return number;
}

std::vector<std::string> names_of(int count, const char* const* names, const char* kind) {
  std::vector<std::string> all;
  for (const char* const name : list_of(count, names, kind))
    all.emplace_back(given(name, "a name"));
  return all;
}

std::vector<QuernPort> ports_of(const std::vector<Port>& ports) {
  std::vector<QuernPort> all;
  for (const Port& port : ports) {
    QuernPort& own = all.emplace_back();
    own.name = port.name.c_str();
    own.type = static_cast<QuernType>(port.type);
    own.rank = port.has_rank ? static_cast<int>(port.extents.size()) : -1;
    for (int dim = 0; dim < own.rank; ++dim) own.extents[dim] = port.extents[dim].size;
    own.decides_extents = port.decides_extents ? 1 : 0;
  }
  return all;
}

}  // namespace
}  // namespace quern::bindings

using namespace quern;
using namespace quern::bindings;

struct QuernModel {
  QuernModel(std::shared_ptr<const Runner> made, const Place& where)
      : runner(std::move(made)),
        place(where),
        inputs(ports_of(runner->definition().inputs())),
        outputs(ports_of(runner->definition().outputs())) {}

  /// In a list of the thread's, so that a warm run allocates nothing.
  template <class Named>
  const std::vector<Named>& tensors_of(int count, const QuernTensor* first) const {
    thread_local std::vector<Named> all;
    all.clear();
    for (const QuernTensor& tensor : list_of(count, first, "tensors")) {
      const std::string_view name = given(tensor.name, "a tensor's name");
      require(detail::is_below(number_of(tensor.type), quern_int64 + 1), "quern: ", Quoted{name},
              " has no QuernType");
      require(detail::is_below(tensor.rank, max_rank + 1), "quern: ", Quoted{name},
              " must have a rank of 0 to ", max_rank);
      const Dims extents = list_of(tensor.rank, tensor.extents, "extents");
      const Dims strides = tensor.strides == nullptr ? detail::row_major_strides(extents)
                                                     : Dims(std::span(tensor.strides, tensor.rank));
      all.push_back({name, MutableTensorRef(tensor.data, static_cast<ElementType>(tensor.type),
                                            memory_of(tensor), extents, strides)});
    }
    return all;
  }

  Memory memory_of(const QuernTensor& tensor) const {
    const auto is_read = [&](const QuernPort& port) {
      return port.decides_extents != 0 && port.name == std::string_view(tensor.name);
    };
    if (place.is_host() || std::ranges::any_of(inputs, is_read)) return Memory::host;
    return is_beyond_gpu(tensor.data, place.device) ? Memory::host : Memory::device;
  }

  std::shared_ptr<const Runner> runner;
  Place place;
  std::vector<QuernPort> inputs;
  std::vector<QuernPort> outputs;
};

const char* quern_message() { return message.c_str(); }

QuernStatus quern_model_load(const char* file, QuernType type, int device, QuernModel** model) {
  return status_of([&] {
    *given(model, "model") = nullptr;
    require(device == quern_host || (has_gpu && device >= 0), "quern: this build has no device ",
            device);
    require(number_of(type) >= quern_as_stored && number_of(type) <= quern_bfloat16,
            "quern: type must be a floating one, or quern_as_stored");
    ModelOptions options;
    if (type != quern_as_stored) options.type = static_cast<ElementType>(type);
    const Place place{.is_gpu = device != quern_host, .device = std::max(device, 0)};
    run_at(place, [&](const detail::Executor& executor) {
      // Once Kokkos has started, so that this runs before its static objects are destroyed.
      static std::once_flag registered;
      std::call_once(registered, [] { std::atexit(stop_runtime); });
      *model = new QuernModel(Runner::load(executor, given(file, "file"), options), place);
    });
  });
}

QuernStatus quern_model_gradient(const QuernModel* model, int of_count, const char* const* of,
                                 int wrt_count, const char* const* wrt, const char* prefix,
                                 QuernModel** gradient) {
  return status_of([&] {
    *given(gradient, "gradient") = nullptr;
    GradientOptions options{names_of(of_count, of, "outputs"), names_of(wrt_count, wrt, "inputs")};
    if (prefix != nullptr) options.prefix = prefix;
    auto runner = given(model, "model")->runner->gradient(options);
    *gradient = new QuernModel(std::move(runner), model->place);
  });
}

void quern_model_free(QuernModel* model) { delete model; }

int quern_model_inputs(const QuernModel* model, const QuernPort** ports) {
  if (ports != nullptr) *ports = model == nullptr ? nullptr : model->inputs.data();
  return model == nullptr ? 0 : static_cast<int>(model->inputs.size());
}

int quern_model_outputs(const QuernModel* model, const QuernPort** ports) {
  if (ports != nullptr) *ports = model == nullptr ? nullptr : model->outputs.data();
  return model == nullptr ? 0 : static_cast<int>(model->outputs.size());
}

QuernStatus quern_model_extents(const QuernModel* model, const char* output, int input_count,
                                const QuernTensor* inputs, int* rank, int64_t* extents) {
  return status_of([&] {
    const auto& tensors = given(model, "model")->tensors_of<ModelInput>(input_count, inputs);
    const Dims found = model->runner->extents_of(given(output, "output"), tensors);
    *given(rank, "rank") = found.size();
    std::ranges::copy(found, given(extents, "extents"));
  });
}

QuernStatus quern_model_run(const QuernModel* model, int input_count, const QuernTensor* inputs,
                            int output_count, const QuernTensor* outputs, void* stream) {
  return status_of([&] {
    Place place = given(model, "model")->place;
    place.stream = reinterpret_cast<std::uintptr_t>(stream);
    const auto work = [&](const detail::Executor& executor) {
      model->runner->run(executor, model->tensors_of<ModelInput>(input_count, inputs),
                         model->tensors_of<ModelOutput>(output_count, outputs));
    };
    run_at(place, std::cref(work));
  });
}
