// quern._core: each operation with all its arguments in place, and its description. The package's
// Python files give the functions their keywords and their documentation.
#include <array>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/runtime/schedule.hpp"
#include "python/src/binding.hpp"
#include "python/src/call.hpp"
#include "python/src/model.hpp"
#include "python/src/options.hpp"
#include "python/src/torch_state.hpp"

namespace quern::python {
namespace {

using detail::Argument;
using Make = detail::Descriptions::value_type;

/// An argument's type in Python's words.
struct Form {
  const char* kind;
  const char* annotation;
  nb::object default_value = nb::none();
};

Form form_of(const TensorRef& /*value*/) { return {"input", "object"}; }
Form form_of(const std::optional<TensorRef>& /*value*/) { return {"optional_input", "object"}; }
Form form_of(const MutableTensorRef& /*value*/) { return {"result", "object"}; }
Form form_of(const std::optional<MutableTensorRef>& /*value*/) { return {"output", "object"}; }
Form form_of(bool value) { return {"flag", "bool", nb::cast(value)}; }
Form form_of(Index value) { return {"integer", "int", nb::cast(value)}; }
Form form_of(int value) { return {"integer", "int", nb::cast(value)}; }
Form form_of(double value) { return {"factor", "float", nb::cast(value)}; }
Form form_of(const std::optional<double>& /*value*/) { return {"factor", "float | None"}; }
Form form_of(const Dims& /*value*/) { return {"dims", "collections.abc.Sequence[int]"}; }
Form form_of(const Window& /*value*/) { return {"window", "tuple[int | None, int | None] | None"}; }
Form form_of(const Dropout& /*value*/) {
  return {"dropout", "tuple[float, int | None, object] | None"};
}

template <class Enum>
requires std::is_enum_v<Enum> Form form_of(Enum value) {
  const nb::object spelling = spelling_of(value);
  return {"choice", spelling.is_none() ? "str | None" : "str", spelling};
}

Form form_of(const Argument& argument) {
  return std::visit([](const auto* place) { return form_of(*place); }, argument.place);
}

/// The fields of a `quern._descriptions.Argument`.
nb::tuple fields_of(const Argument& argument) {
  constexpr std::array holdings{"data",     "data_or_float",   "data_or_16_bits", "statistics",
                                "floating", "float_or_double", "booleans",        "integers"};
  constexpr std::array uses{"plain", "in_place", "updated", "given", "scales_result", "column"};
  const Form form = form_of(argument);
  return nb::make_tuple(name_of(argument), form.kind, holdings.at(static_cast<int>(argument.holds)),
                        uses.at(static_cast<int>(argument.use)), form.default_value,
                        argument.is_new != nullptr);
}

/// Those of a `quern._descriptions.Description`, for every operation.
nb::list descriptions() {
  nb::list all;
  for (const Make make : detail::describe_all()) {
    const auto operation = make();
    nb::list arguments;
    for (const Argument& argument : operation->arguments()) arguments.append(fields_of(argument));
    all.append(nb::make_tuple(operation->name(), operation->keeps_layout(), arguments));
  }
  return all;
}

void define(nb::module_& core, Make make) {
  const auto operation = make();
  std::string signature = std::string("def ") + operation->name() + "(";
  for (const Argument& argument : operation->arguments()) {
    signature.append(name_of(argument))
        .append(": ")
        .append(form_of(argument).annotation)
        .append(", ");
  }
  signature.append("also: tuple[str, ...] = (), dtype: str | None = None, /) -> typing.Any");
  core.def(
      operation->name(), [make](const nb::args& given) { return invoke(*make(), given); },
      nb::sig(signature.c_str()));
}

nb::object result_shape_of(const std::string& name, const nb::tuple& given, bool checks_extents) {
  for (const Make make : detail::describe_all()) {
    if (const auto operation = make(); name == operation->name()) {
      return result_shape(*operation, given, checks_extents);
    }
  }
  throw nb::key_error(name.c_str());
}

/// For this thread's calls, until the next name. An empty one leaves the choice to the library.
void force_schedule(const std::string& name) {
  thread_local std::string kept;
  thread_local std::optional<detail::ForcedSchedule> forced;
  forced.reset();
  kept = name;
  forced.emplace(kept);
}

}  // namespace
}  // namespace quern::python

NB_MODULE(_core, core) {
  using namespace quern::bindings;
  using namespace quern::python;
  for (const Make make : quern::detail::describe_all()) define(core, make);
  core.def("descriptions", descriptions,
           nb::sig("def descriptions() -> list[tuple[str, bool, list[typing.Any]]]"));
  core.def("result_shape", result_shape_of, nb::arg("name"), nb::arg("arguments"),
           nb::arg("checks_extents"),
           nb::sig("def result_shape(name: str, arguments: tuple[object, ...], checks_extents: "
                   "bool) -> tuple[int, ...]"));

  core.def("torch_may_watch", torch_may_watch,
           nb::sig("def torch_may_watch(arguments: tuple[object, ...], /) -> bool"));
  core.def("force_schedule", force_schedule, nb::arg("name"));
  core.def("release_workspace",
           [] { Call("release_workspace").perform(release_workspace_if_started); });
  core.def("spaces", space_names);
  core.def("version", [] {
    return nb::str("{}.{}.{}")
        .format(QUERN_VERSION_MAJOR, QUERN_VERSION_MINOR, QUERN_VERSION_PATCH);
  });

#ifdef QUERN_WITH_MODEL
  define_model(core);
#endif

  Py_AtExit(stop_runtime);
}
