// What a model computes: a network, and the gradients that have been taken of it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/model/onnx/network.hpp"

namespace quern::detail::model {

class Definition {
 public:
  /// Throws if anything is not supported. So it does if the extents are fixed, and do not go
  /// together.
  explicit Definition(onnx::Network network);

  Definition gradient(const GradientOptions& options) const;

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  /// Its outputs, for one tensor in each of its inputs. It reads only those that decide extents.
  Values trace(Graph& graph, std::span<const TensorRef* const> given) const;

 private:
  /// The numbers of some outputs and inputs. The upstream gradients are the next inputs.
  struct Derivative {
    std::vector<int> of;
    std::vector<int> wrt;
  };

  void check_extents(std::span<const TensorRef* const> given) const;
  void check_if_extents_are_fixed() const;

  std::shared_ptr<const onnx::Network> network_;
  std::vector<Derivative> derivatives_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// The number of the port, which is one of the `kind`s. Throws if there is none.
int find_port(const std::vector<Port>& ports, std::string_view name, const char* kind);

/// As `float ["atoms", 30, ?]`.
std::string declaration_of(const Port& port);

}  // namespace quern::detail::model
