#include "python/src/binding.hpp"

#include <algorithm>
#include <string>
#include <type_traits>
#include <variant>

#include "core/runtime/canonical.hpp"
#include "python/src/call.hpp"
#include "python/src/options.hpp"

namespace quern::python {
namespace {

using detail::Argument;
using detail::Arguments;
using detail::Use;

template <class Value>
constexpr bool is_input =
    std::is_same_v<Value, TensorRef> || std::is_same_v<Value, std::optional<TensorRef>>;
template <class Value>
constexpr bool is_output = std::is_same_v<Value, MutableTensorRef> ||
                           std::is_same_v<Value, std::optional<MutableTensorRef>>;

bool is_result(const Argument& argument) { return argument.as<MutableTensorRef>() != nullptr; }

bool is_required(const Argument& argument) {
  return argument.as<TensorRef>() != nullptr || argument.use == Use::updated ||
         argument.use == Use::given;
}

void expect_count(const detail::Operation& operation, const nb::tuple& given, std::size_t count,
                  std::size_t optional = 0) {
  if (given.size() >= count && given.size() <= count + optional) return;
  PyErr_Format(PyExc_TypeError, "quern._core.%s takes %zu arguments", operation.name(), count);
  throw nb::python_error();
}

class Invocation {
 public:
  Invocation(detail::Operation& operation, const nb::tuple& given)
      : operation_(operation),
        arguments_(operation.arguments()),
        given_(given),
        call_(operation.name()) {
    expect_count(operation, given, arguments_.size(), 2);
  }

  nb::object run() {
    for (const Argument& argument : arguments_) read(argument);
    extents_ = operation_.check_inputs(arguments_);
    nb::object outputs = result();
    if (const nb::handle also = trailing(0); !also.is_none() && nb::len(also) > 0) {
      nb::list all;
      all.append(outputs);
      for (const nb::handle name : also) all.append(further_output(name));
      outputs = nb::tuple(all);
    }
    call_.run([&](const detail::Executor& executor) { operation_.run(executor); });
    return outputs;
  }

 private:
  nb::handle given(const Argument& argument) const {
    return given_[&argument - arguments_.begin()];
  }

  /// One of the optional arguments after the table's, or None.
  nb::handle trailing(std::size_t number) const {
    const std::size_t place = arguments_.size() + number;
    return place < given_.size() ? nb::handle(given_[place]) : nb::handle(Py_None);
  }

  void read(const Argument& argument) {
    const char* const name = name_of(argument);
    const nb::handle object = given(argument);
    const bool is_there = !object.is_none() || is_required(argument);
    const auto set = [&]<class Value>(Value* place) {
      if constexpr (is_input<Value>) {
        if (is_there) *place = call_.read(name, object, argument.holds);
      } else if constexpr (is_output<Value>) {
        if (!is_there) return;
        *place = std::ranges::any_of(arguments_, is_result)
                     ? call_.written(name, object, argument.holds)
                     : call_.made(name, object, argument.holds);
      } else {
        OptionReader{call_, name, object}(*place);
      }
    };
    std::visit(set, argument.place);
  }

  nb::object result() {
    const Argument* const found = std::ranges::find_if(arguments_, is_result);
    if (found == arguments_.end()) return nb::none();
    const Argument& argument = *found;
    MutableTensorRef& tensor = *argument.as<MutableTensorRef>();
    nb::object array = nb::borrow(given(argument));
    if (array.is_none()) {
      for (const Argument& factor : arguments_) {
        if (factor.use != Use::scales_result || *factor.as<double>() == 0) continue;
        call_.fail(PyExc_ValueError, factor.name, "scales the old values of out, so it needs out");
      }
      tensor = make(argument, array, trailing(1));
    } else if (tensor.extents() != extents_) {
      const nb::str problem = nb::str("has shape {}, but the result has {}")
                                  .format(tuple_of(tensor.extents()), tuple_of(extents_));
      call_.fail(PyExc_ValueError, name_of(argument), problem.c_str());
    }
    return array;
  }

  nb::object further_output(nb::handle name) {
    for (const Argument& argument : arguments_) {
      auto* const tensor = argument.as<std::optional<MutableTensorRef>>();
      if (tensor == nullptr || !name.equal(nb::str(argument.name))) continue;
      nb::object array = nb::borrow(given(argument));
      if (array.is_none()) *tensor = make(argument, array, nb::none());
      return array;
    }
    call_.fail(PyExc_ValueError, nb::repr(name).c_str(), "is not an output");
  }

  MutableTensorRef make(const Argument& output, nb::object& array, nb::handle dtype) {
    if (output.is_new != nullptr) *output.is_new = true;
    const bool has_statistics = output.holds == Holds::statistics;
    if (!has_statistics && output.holds != Holds::integers) {
      return call_.fresh(name_of(output), array, extents_, operation_.keeps_layout(), dtype,
                         output.holds);
    }
    const nb::str fixed(
        dtype_name(has_statistics ? detail::real_type_of(call_.data_type()) : ElementType::int64));
    return call_.fresh(name_of(output), array,
                       is_result(output) ? extents_ : detail::without_last(extents_), false, fixed,
                       output.holds);
  }

  detail::Operation& operation_;
  const Arguments arguments_;
  const nb::tuple& given_;
  Dims extents_;
  Call call_;
};

MutableTensorRef without_memory(Call& call, const char* name, nb::handle outline) {
  Dims extents;
  OptionReader{call, name, nb::object(outline[0])}(extents);
  const nb::str dtype(outline[1]);
  const std::optional<ElementType> type = element_type_of(dtype.c_str());
  if (!type) call.fail(PyExc_TypeError, name, std::string("cannot have dtype ") + dtype.c_str());
  return {nullptr, *type, Memory::host, extents, extents};
}

}  // namespace

const char* name_of(const Argument& argument) {
  return is_result(argument) && argument.use != Use::updated ? "out" : argument.name;
}

nb::object invoke(detail::Operation& operation, const nb::args& given) {
  return Invocation(operation, given).run();
}

nb::object result_shape(detail::Operation& operation, const nb::tuple& given, bool checks_extents) {
  const Arguments arguments = operation.arguments();
  expect_count(operation, given, arguments.size());
  Call call(operation.name());
  for (const Argument& argument : arguments) {
    const nb::handle object = given[&argument - arguments.begin()];
    const auto set = [&]<class Value>(Value* place) {
      if constexpr (is_input<Value> || is_output<Value>) {
        *place = without_memory(call, name_of(argument), object);
      } else {
        OptionReader{call, argument.name, object}(*place);
      }
    };
    if (!object.is_none()) std::visit(set, argument.place);
  }
  operation.check_input_types(arguments);
  const Dims extents =
      checks_extents ? operation.check_inputs(arguments) : operation.result_extents();
  call.finish();
  return tuple_of(extents);
}

}  // namespace quern::python
