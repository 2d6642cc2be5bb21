// grad_x = grad_y * factor * activation'(x), as a map. Only a gate has the factor.
#pragma once

#include <optional>

#include "core/math/activations.hpp"
#include "core/patterns/map/problem.hpp"

QUERN_FORMULAS_BEGIN;
namespace quern::detail {

struct ActivateBackwardProblem : Map<3, 1> {
  static constexpr bool mixes_types = true;

  template <class Math, class V>
  struct Formula {
    explicit Formula(const ActivateBackwardProblem& problem)
        : activation(problem.activation), has_factor(problem.has_factor) {}

    QUERN_INLINE bool reads(int tensor) const { return tensor < (has_factor ? 3 : 2); }

    template <class Each>
    QUERN_INLINE void operator()(const Each& each) const {
      with_slope<Math, V>(activation, [&](const auto& function) {
        each([&](V x, V grad_y, V factor, V& grad_x) {
          grad_x = function(x).backward(has_factor ? grad_y * factor : grad_y);
        });
      });
    }

    Activation activation;
    bool has_factor;
  };

  Activation activation;
  bool has_factor;
};

/// The tensors broadcast to `grad_x`, which has elements. They may differ in type.
inline ActivateBackwardProblem slope_map(const Label& label, Activation activation,
                                         const TensorRef& x, const TensorRef& grad_y,
                                         const std::optional<TensorRef>& factor,
                                         const TensorRef& grad_x) {
  return {map_of<3, 1>(label, {x, grad_y, factor ? *factor : grad_y, grad_x}), activation,
          factor.has_value()};
}

}  // namespace quern::detail
QUERN_FORMULAS_END;
