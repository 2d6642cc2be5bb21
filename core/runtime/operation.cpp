// The checks that follow from an operation's table of arguments.
#include "core/runtime/operation.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <type_traits>

#include "core/runtime/canonical.hpp"

namespace quern::detail {
namespace {

/// A tensor that the call was given.
struct Given : Named {
  Holds holds;
  Use use;
  bool is_written;
  bool is_optional;
  const char* like = nullptr;
};

/// Calls `visit(given)` for each, in order.
template <class Visit>
void for_each_tensor(const Arguments& arguments, const Visit& visit) {
  for (const Argument& argument : arguments) {
    const auto take = [&](const TensorRef& tensor, bool is_written, bool is_optional) {
      visit(Given{{argument.name, tensor},
                  argument.holds,
                  argument.use,
                  is_written,
                  is_optional,
                  argument.like});
    };
    if (const auto* input = argument.as<TensorRef>()) take(*input, false, false);
    if (const auto* result = argument.as<MutableTensorRef>()) take(*result, true, false);
    if (const auto* option = argument.as<std::optional<TensorRef>>();
        option != nullptr && *option) {
      take(**option, false, true);
    }
    if (const auto* output = argument.as<std::optional<MutableTensorRef>>();
        output != nullptr && *output) {
      take(**output, true, true);
    }
    if (const auto* dropout = argument.as<Dropout>(); dropout != nullptr && dropout->offset) {
      visit(Given{{"dropout.offset", *dropout->offset}, Holds::integers, Use::plain, false, true});
    }
  }
}

Named leader_of(const Arguments& arguments) {
  const Argument& first = *std::ranges::find_if(
      arguments, [](const Argument& argument) { return argument.as<TensorRef>() != nullptr; });
  return {first.name, *first.as<TensorRef>()};
}

/// Checks the value of an option, beside data of some type.
struct OptionCheck {
  void operator()(const double* value) const { checks.factor(name, *value, data); }

  void operator()(const std::optional<double>* value) const {
    if (*value) checks.factor(name, **value, data);
  }

  void operator()(const Activation* value) const {
    checks.enumerator(name, *value, "Activation", Activation::leaky_relu);
  }
  void operator()(const Causal* value) const {
    checks.enumerator(name, *value, "Causal", Causal::bottom_right);
  }
  void operator()(const Precision* value) const {
    checks.enumerator(name, *value, "Precision", Precision::tf32);
  }

  void operator()(const Window* window) const {
    checks.not_negative("window.left", window->left.value_or(0));
    checks.not_negative("window.right", window->right.value_or(0));
  }

  void operator()(const Dropout* dropout) const {
    const double p = dropout->p;
    if (std::isnan(p) || p < 0 || p > 1) checks.fail("dropout.p = ", p, " must be from 0 to 1");
    if (p > 0 && !dropout->seed && !dropout->offset) {
      checks.fail("dropout.p = ", p,
                  " needs a seed or an offset, or every call would draw the same mask");
    }
    if (dropout->offset && dropout->offset->size() != 1) {
      checks.fail(Named{"dropout.offset", *dropout->offset}, " must hold one integer");
    }
  }

  void operator()(const void* /*other*/) const {}

  const Checks& checks;
  const char* name;
  ElementType data;
};

void check_like_input(const Checks& checks, const Arguments& arguments, const Given& gradient) {
  bool is_there = false;
  for_each_tensor(arguments, [&](const Given& input) {
    if (input.name != gradient.like) return;
    checks.same_extents(gradient, input);
    is_there = true;
  });
  if (!is_there) checks.fail(Named(gradient), " needs the option ", gradient.like);
}

void check_extents(const Checks& checks, const Arguments& arguments, const Given& output,
                   const Dims& result) {
  if (output.like != nullptr && *output.like != 0)
    return check_like_input(checks, arguments, output);
  const bool has_rows = output.is_optional && output.holds == Holds::statistics;
  Dims expected = has_rows ? without_last(result) : result;
  if (output.use == Use::column && output.tensor.rank() == result.size()) expected.push_back(1);
  if (output.tensor.extents() == expected) return;

  std::vector<Named> reasons;
  for_each_tensor(arguments, [&](const Given& input) {
    if (!input.is_written && !input.is_optional && input.name != output.name)
      reasons.push_back(input);
  });
  checks.extents(output, expected, reasons);
}

bool may_be_in_place(const Given& tensor) {
  return tensor.use == Use::in_place || tensor.use == Use::updated;
}

void check_overlap(const Checks& checks, const Arguments& arguments, const Given& output) {
  checks.distinct(output);
  bool is_later = false;  // a later output is checked against this one in its turn
  for_each_tensor(arguments, [&](const Given& other) {
    is_later |= other.name == output.name;
    if (is_later && other.is_written) return;
    checks.separate(output, other,
                    !other.is_written && may_be_in_place(output) && may_be_in_place(other));
  });
}

}  // namespace

void Operation::check_input_types(const Arguments& all) const {
  const Checks checks(name());
  const Named leader = leader_of(all);
  checks.floating(leader);
  for_each_tensor(all, [&](const Given& tensor) {
    if (!tensor.is_written) checks.holds(tensor, tensor.holds, leader);
  });
}

Dims Operation::check_inputs(const Arguments& all) const {
  const Checks checks(name());
  const Dims extents = result_extents();
  const ElementType data = leader_of(all).tensor.type();
  for (const Argument& argument : all)
    std::visit(OptionCheck{checks, argument.name, data}, argument.place);
  check(checks, extents);
  return extents;
}

void Operation::run(const Executor& executor) {
  const Checks checks(name());
  const Arguments all = arguments();
  check_input_types(all);
  const Named leader = leader_of(all);
  for_each_tensor(all, [&](const Given& tensor) {
    if (tensor.is_written) checks.holds(tensor, tensor.holds, leader);
    checks.reachable(executor.memory, tensor);
  });
  const Dims extents = check_inputs(all);

  bool writes_anything = false;
  for_each_tensor(all, [&](const Given& output) {
    if (output.is_written || output.like != nullptr) check_extents(checks, all, output, extents);
    if (!output.is_written) return;
    check_overlap(checks, all, output);
    writes_anything |= output.tensor.size() > 0;
  });
  if (writes_anything && executor.instance != only_check.instance) enqueue(executor);
}

}  // namespace quern::detail
