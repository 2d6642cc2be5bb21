// Arithmetic, comparisons, logic, activations and casts.
#include "core/model/onnx/operator.hpp"

namespace quern::detail::model::onnx {
namespace {

template <class Function>
Operator of_one(std::string_view name, Function function) {
  return {name, "x", plain([=](const Arguments& in) { return function(in[0]); })};
}

template <class Function>
Operator of_two(std::string_view name, Function function) {
  return {name, "xx", plain([=](const Arguments& in) { return function(in[0], in[1]); })};
}

Operator of_one(std::string_view name, Op op) {
  return of_one(name, [=](Value x) { return unary(op, x); });
}
Operator of_one(std::string_view name, Activation activation) {
  return of_one(name, [=](Value x) { return activate(x, activation); });
}
Operator of_two(std::string_view name, Op op) {
  return of_two(name, [=](Value a, Value b) { return binary(op, a, b); });
}

/// `function(x, alpha)`, with that attribute.
template <class Function>
Operator with_alpha(std::string_view name, double by_default, Function function) {
  return {name, "x", [=](Attributes& attributes) -> Lowering {
            const double alpha = attributes.real("alpha", by_default);
            return [=](const Arguments& in) { return function(in[0], alpha); };
          }};
}

Operator of_many(std::string_view name, Op op) {
  return {name, "x*", plain([=](const Arguments& in) { return combined(op, in.all); })};
}

Value elu(Value x, double alpha) {
  const Value y = activate(x, Activation::elu);
  return alpha == 1 ? y : where(0 < x, x, y * alpha);
}

Value leaky_relu(Value x, double alpha) {
  if (static_cast<float>(alpha) == 0.01F) return activate(x, Activation::leaky_relu);
  return where(0 < x, x, x * alpha);
}

/// From 0 to 1, and flat at both corners.
Value saturated(Value x) { return where(x <= 0, 0, where(1 <= x, 1, x)); }

Value relu(Value x) {
  return is_floating(x->type) ? activate(x, Activation::relu) : binary(Op::maximum, x, 0);
}

/// An exponent of another type is taken in double.
Value power(Value base, Value exponent) {
  if (is_floating(base->type) || !is_floating(exponent->type))
    return binary(Op::power, base, cast(exponent, base->type));
  const ElementType wide = ElementType::float64;
  return cast(binary(Op::power, cast(base, wide), cast(exponent, wide)), base->type);
}

Lowering mod(Attributes& attributes) {
  return [truncates = attributes.flag("fmod")](const Arguments& in) {
    const Value divisor = in[1];
    const Value rest = binary(Op::remainder, in[0], divisor);
    if (truncates) return rest;
    const Value stays = either(equal(rest, 0), equal(rest < 0, divisor < 0));
    return where(stays, rest, rest + divisor);
  };
}

Lowering is_inf(Attributes& attributes) {
  const double high =
      attributes.flag("detect_positive", true) ? infinity<double> : not_a_number<double>;
  const double low =
      attributes.flag("detect_negative", true) ? -infinity<double> : not_a_number<double>;
  return [=](const Arguments& in) {
    require(is_floating(in[0]->type), in[0], " must hold a floating type");
    return either(equal(in[0], high), equal(in[0], low));
  };
}

Value clip(const Arguments& in) {
  Value x = in[0];
  if (in[1]) x = where(x < in[1], in[1], x);
  return in[2] ? where(in[2] < x, in[2], x) : x;
}

Lowering cast_to(Attributes& attributes) {
  attributes.ignore({"saturate", "round_mode"});  // for types of 8 bits and fewer
  return [type = attributes.type("to")](const Arguments& in) { return cast(in[0], type); };
}

Lowering cast_like(Attributes& attributes) {
  attributes.ignore({"saturate", "round_mode"});
  return [](const Arguments& in) { return cast(in[0], in[1]->type); };
}

Lowering gelu(Attributes& attributes) {
  const bool is_exact = attributes.choice("approximate", {"none", "tanh"}) == 0;
  return [=](const Arguments& in) {
    return activate(in[0], is_exact ? Activation::gelu : Activation::gelu_tanh);
  };
}

Lowering selu(Attributes& attributes) {
  const double alpha = attributes.real("alpha", 1.6732632423543772);
  const double gamma = attributes.real("gamma", 1.0507009873554805);
  return [=](const Arguments& in) { return elu(in[0], alpha) * gamma; };
}

Lowering hard_sigmoid(Attributes& attributes) {
  const double alpha = attributes.real("alpha", 0.2);
  const double beta = attributes.real("beta", 0.5);
  return [=](const Arguments& in) { return saturated(in[0] * alpha + beta); };
}

Lowering dropout(Attributes& attributes) {
  attributes.ignore({"ratio", "seed"});
  require(!attributes.is_true_input(1) || !attributes.is_true_input(2),
          "training_mode is not supported");
  return [](const Arguments& in) {
    const bool is_off = in.reals(2).empty() || in.reals(2)[0] == 0;
    require(is_off || in.reals(1) == std::vector{0.0}, "training_mode is not supported");
    return Values{in[0], expand(scalar(in.graph, ElementType::boolean, 1), in[0]->extents)};
  };
}

}  // namespace

Operators elementwise_operators() {
  using enum Activation;
  return {
      of_one("Abs", Op::abs),
      of_one("Acos", Op::acos),
      of_one("Acosh", Op::acosh),
      of_one("Asin", Op::asin),
      of_one("Asinh", Op::asinh),
      of_one("Atan", Op::atan),
      of_one("Atanh", Op::atanh),
      of_one("Ceil", Op::ceil),
      of_one("Cos", Op::cos),
      of_one("Cosh", Op::cosh),
      of_one("Erf", Op::erf),
      of_one("Exp", Op::exp),
      of_one("Expm1", Op::expm1),
      of_one("Floor", Op::floor),
      of_one("Log", Op::log),
      of_one("Log1p", Op::log1p),
      of_one("Neg", Op::negate),
      of_one("Round", Op::round),
      of_one("Sign", Op::sign),
      of_one("Sin", Op::sin),
      of_one("Sinh", Op::sinh),
      of_one("Sqrt", Op::sqrt),
      of_one("Tan", Op::tan),
      of_one("Reciprocal", [](Value x) { return 1 / x; }),
      of_one("Identity", [](Value x) { return x; }),

      of_two("Add", Op::add),
      of_two("Sub", Op::subtract),
      of_two("Mul", Op::multiply),
      of_two("Div", Op::divide),
      of_two("Pow", power),
      {"Mod", "xx", mod},
      of_many("Sum", Op::add),
      of_many("Min", Op::minimum),
      of_many("Max", Op::maximum),
      {"Mean", "x*",
       plain([](const Arguments& in) { return combined(Op::add, in.all) / in.all.size(); })},

      of_two("Equal", Op::equal),
      of_two("Less", Op::less),
      of_two("LessOrEqual", Op::less_equal),
      of_two("Greater", [](Value a, Value b) { return b < a; }),
      of_two("GreaterOrEqual", [](Value a, Value b) { return b <= a; }),
      of_two("And", both),
      of_two("Or", either),
      of_two("Xor", [](Value a, Value b) { return negation(equal(a, b)); }),
      of_one("Not", negation),
      of_one("IsNaN", [](Value x) { return is_nan(x); }),
      {"IsInf", "x", is_inf},
      {"Where", "xxx", plain([](const Arguments& in) { return where(in[0], in[1], in[2]); })},
      {"Clip", "x?xx", plain(clip)},
      {"Cast", "x", cast_to},
      {"CastLike", "xs", cast_like},
      {"Dropout", "x?ee", dropout, 2, 7},

      of_one("Relu", onnx::relu),
      of_one("Sigmoid", sigmoid),
      of_one("Tanh", tanh),
      of_one("Softplus", softplus),
      of_one("Softsign", [](Value x) { return x / (1 + unary(Op::abs, x)); }),
      of_one("Mish", [](Value x) { return x * activate(activate(x, softplus), tanh); }),
      of_one("HardSwish", [](Value x) { return x * saturated(x / 6 + 0.5); }),
      with_alpha("Elu", 1, onnx::elu),
      with_alpha(
          "Celu", 1,
          [](Value x, double alpha) { return activate(x / alpha, Activation::elu) * alpha; }),
      with_alpha("LeakyRelu", 0.01, onnx::leaky_relu),
      with_alpha("ThresholdedRelu", 1,
                 [](Value x, double alpha) { return where(alpha < x, x, 0); }),
      with_alpha("Swish", 1,
                 [](Value x, double alpha) { return x * activate(x * alpha, sigmoid); }),
      {"Gelu", "x", onnx::gelu},
      {"Selu", "x", selu, 1, 6},
      {"HardSigmoid", "x", hard_sigmoid},
      {"PRelu", "xx",
       plain([](const Arguments& in) { return where(0 < in[0], in[0], in[0] * in[1]); }), 1, 7},
  };
}

}  // namespace quern::detail::model::onnx
