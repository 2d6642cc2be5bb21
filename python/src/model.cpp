#include "python/src/model.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/model/runner.hpp"
#include "python/src/call.hpp"
#include "python/src/options.hpp"

namespace quern::python {
namespace {

using detail::model::Quoted;
using detail::model::Runner;
using detail::model::text;

using List = nb::typed<nb::list, nb::any>;
using Names = nb::typed<nb::list, nb::bytes>;
using ByName = nb::typed<nb::dict, nb::bytes, nb::any>;

/// Names cross as bytes, since a file's need not be UTF-8.
nb::bytes bytes_of(const std::string& name) { return nb::bytes(name.data(), name.size()); }

std::string_view view_of(nb::handle name) {
  const auto bytes = nb::borrow<nb::bytes>(name);
  return {bytes.c_str(), bytes.size()};
}

/// The fields of a `quern.Port`, for each.
List fields_of(const std::vector<Port>& ports) {
  List all;
  for (const Port& port : ports) {
    nb::list extents;
    for (const auto& [size, name] : port.extents)
      extents.append(nb::make_tuple(size, bytes_of(name)));
    all.append(nb::make_tuple(bytes_of(port.name), dtype_name(port.type),
                              port.has_rank ? nb::object(extents) : nb::none(),
                              port.decides_extents));
  }
  return all;
}

/// The arrays of one call. Those that decide extents are on the host, wherever the others are.
class Arrays {
 public:
  Arrays(const Runner& runner, nb::handle like, const ByName& given) : runner_(runner) {
    labels_.reserve(given.size() + runner.definition().outputs().size());
    call_.read("the first input", like, std::nullopt);
    for (const auto [name, array] : given) {
      const Port& port = find(runner.definition().inputs(), name, "input");
      Call on_host("Model");
      on_host.finish();
      const bool is_apart = port.decides_extents && !call_.place().is_host();
      inputs_.push_back(
          {port.name,
           checked(port, (is_apart ? on_host : call_).read(label_of(port), array, std::nullopt))});
    }
  }

  List shapes() {
    List all;
    for (const Dims& extents : *runner_.output_extents(inputs_)) all.append(tuple_of(extents));
    call_.finish();
    return all;
  }

  /// An array that is None becomes a new one.
  List run(const ByName& wanted) {
    const std::vector<Port>& ports = runner_.definition().outputs();
    std::vector<ModelOutput> outputs;
    List arrays;
    for (const auto [name, given] : wanted) {
      const Port& port = find(ports, name, "output");
      nb::object array = nb::borrow(given);
      const MutableTensorRef tensor =
          array.is_none() ? call_.fresh(label_of(port), array,
                                        (*runner_.output_extents(inputs_))[&port - ports.data()],
                                        false, nb::str(dtype_name(port.type)), std::nullopt)
                          : call_.written(label_of(port), array, std::nullopt);
      outputs.push_back({port.name, checked(port, tensor)});
      arrays.append(array);
    }
    call_.run([&](const detail::Executor& executor) { runner_.run(executor, inputs_, outputs); });
    return arrays;
  }

 private:
  static const Port& find(const std::vector<Port>& ports, nb::handle name, const char* kind) {
    return ports[detail::model::within(
        [&] { return detail::model::find_port(ports, view_of(name), kind); }, "quern.Model")];
  }

  const char* label_of(const Port& port) {
    return labels_.emplace_back(text(Quoted{port.name})).c_str();
  }

  template <class Ref>
  Ref checked(const Port& port, const Ref& tensor) const {
    if (tensor.type() == port.type) return tensor;
    call_.fail(
        PyExc_TypeError, labels_.back().c_str(),
        text("has dtype ", dtype_name(tensor.type()), ", but must have ", dtype_name(port.type)));
  }

  const Runner& runner_;
  std::vector<std::string> labels_;
  std::vector<ModelInput> inputs_;
  Call call_{"Model"};
};

struct Model {
  Model(std::shared_ptr<const Runner> made) : runner(std::move(made)) {}

  /// A `gpu` of None is the host.
  Model(const std::filesystem::path& file, std::optional<int> gpu,
        const std::optional<std::string>& dtype, nb::handle precision) {
    Call call("Model");
    ModelOptions options;
    OptionReader{call, "precision", precision}(options.precision);
    if (dtype) options.type = element_type_of(*dtype);
    if (dtype && !(options.type && is_floating(*options.type)))
      call.fail(PyExc_ValueError, "dtype", "must be float64, float32, float16 or bfloat16");
    if (gpu) call.move_to({.is_gpu = true, .device = *gpu, .wait = true});
    call.run(
        [&](const detail::Executor& executor) { runner = Runner::load(executor, file, options); });
  }

  std::shared_ptr<const Runner> runner;
};

std::vector<std::string> names_in(const Names& names) {
  std::vector<std::string> all;
  for (const nb::handle name : names) all.emplace_back(view_of(name));
  return all;
}

void translate_file_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const std::filesystem::filesystem_error& error) {
    const nb::tuple arguments = nb::make_tuple(error.code().value(), error.code().message(),
                                               nb::str(nb::cast(error.path1())));
    PyErr_SetObject(PyExc_OSError, arguments.ptr());
  }
}

}  // namespace

void define_model(nb::module_& core) {
  nb::register_exception_translator(translate_file_error);
  nb::class_<Model>(core, "Model")
      .def(nb::init<const std::filesystem::path&, std::optional<int>,
                    const std::optional<std::string>&, nb::handle>(),
           nb::arg("file"), nb::arg("gpu").none(), nb::arg("dtype").none(), nb::arg("precision"),
           nb::sig("def __init__(self, file: str | os.PathLike[str], gpu: int | None, dtype: str | "
                   "None, precision: str) -> None"))
      .def("inputs",
           [](const Model& model) { return fields_of(model.runner->definition().inputs()); })
      .def("outputs",
           [](const Model& model) { return fields_of(model.runner->definition().outputs()); })
      .def("gradient",
           [](const Model& model, const Names& of, const Names& wrt, const nb::bytes& prefix) {
             return Model(model.runner->gradient(
                 {names_in(of), names_in(wrt), std::string(view_of(prefix))}));
           })
      .def("shapes",
           [](const Model& model, nb::handle like, const ByName& inputs) {
             return Arrays(*model.runner, like, inputs).shapes();
           })
      .def("run",
           [](const Model& model, nb::handle like, const ByName& inputs, const ByName& outputs) {
             return Arrays(*model.runner, like, inputs).run(outputs);
           });
}

}  // namespace quern::python
