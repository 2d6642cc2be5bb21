// An ONNX operator reads its attributes when a model loads. That gives a lowering, which adds
// primitives to a graph once the extents are known.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "core/model/graph/build.hpp"
#include "core/model/onnx/tensors.hpp"

namespace quern::detail::model::onnx {

using Integers = std::vector<Index>;

/// Those of one node. Each function throws for a wrong type, and without a default if it is absent.
class Attributes {
 public:
  Attributes(const Node& node, Index opset, const Types& types, const std::filesystem::path& model)
      : node_(node),
        opset_(opset),
        types_(types),
        model_(model),
        is_read_(node.attributes.size()) {}

  Index opset() const { return opset_; }
  bool has(std::string_view name) const;

  Index integer(std::string_view name, std::optional<Index> otherwise = std::nullopt);
  bool flag(std::string_view name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  double real(std::string_view name, double otherwise);
  ElementType type(std::string_view name) { return types_(integer(name)); }
  std::string_view text(std::string_view name);
  Integers integers(std::string_view name);  ///< empty if it is absent, as are the next two
  std::vector<double> reals(std::string_view name);
  std::vector<std::string_view> texts(std::string_view name);

  /// The number of the text among those that are supported. The first is the default.
  int choice(std::string_view name, std::initializer_list<std::string_view> supported);

  /// The type and the one element of a tensor. By default it is a float zero.
  std::pair<ElementType, Word> element(std::string_view name);

  /// Notes an input that is a small constant with no zero in it.
  void note_true_input(std::size_t number) { true_inputs_.push_back(number); }
  bool is_true_input(std::size_t number) const {
    return std::ranges::count(true_inputs_, number) > 0;
  }

  void ignore(std::initializer_list<std::string_view> names);

  /// Throws for those that nothing has asked for.
  void check_all_read() const;

 private:
  const Attribute* find(std::string_view name, Attribute::Type type);

  const Node& node_;
  Index opset_;
  const Types& types_;
  const std::filesystem::path& model_;
  std::vector<bool> is_read_;
  std::vector<std::size_t> true_inputs_;
};

/// A node's inputs in a graph.
struct Arguments {
  /// None, if it is absent.
  Value operator[](std::size_t number) const { return number < all.size() ? all[number] : Value(); }

  /// The elements of one that decides extents; empty if it is absent.
  Integers integers(std::size_t number) const;
  std::vector<double> reals(std::size_t number) const;

  Graph& graph;
  Values all;
  std::size_t outputs;  ///< how many the node has
};

/// What a lowering gives: one value, or several.
struct Results {
  Results(Value one) : all{one} {}
  Results(Values several) : all(std::move(several)) {}

  Values all;
};

using Lowering = std::function<Results(const Arguments&)>;

/// Has a letter for each input: `x` for data, `e` if its values decide extents, and `s` if only its
/// extents or its type count. Those after a `?` may be absent, and `*` allows any more of the last.
using Signature = std::string_view;

struct Operator {
  std::string_view name;
  Signature inputs;
  std::function<Lowering(Attributes&)> load;
  std::size_t outputs = 1;  ///< at most
  Index since = 1;          ///< the first operator set in which it has this meaning
};

using Operators = std::vector<Operator>;

/// For an operator that has no attributes.
inline std::function<Lowering(Attributes&)> plain(const Lowering& lowering) {
  return [lowering](Attributes& /*attributes*/) { return lowering; };
}

Operators elementwise_operators();
Operators reduction_operators();
Operators shape_operators();
Operators indexing_operators();
Operators layer_operators();
Operators contraction_operators();
Operators attention_operators();
Operators window_operators();
Operators resampling_operators();
Operators recurrent_operators();

/// The newest operator set whose meanings have been checked.
inline constexpr Index newest_opset = 29;

/// The name of what `x[mask] = number` becomes, which no file can spell.
inline constexpr std::string_view masked_fill = "";

}  // namespace quern::detail::model::onnx
