// A network at one set of extents, as a list of primitives in which each follows its operands.
// Equal nodes are one, and small ones whose operands are known are worked out at once.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <quern/options.hpp>

#include "core/model/errors.hpp"
#include "core/patterns/program/problem.hpp"

namespace quern::detail::model {

inline constexpr Index most_elements = Index{1} << 48;  ///< in a tensor
inline constexpr Index most_nodes = Index{1} << 20;     ///< that are asked of a graph
inline constexpr Index most_known = 256;                ///< elements that the host computes with

/// Each has the operands in brackets, of which some may be absent, and uses the parameters named.
enum class Kind : std::uint8_t {
  input,             ///< index
  weight,            ///< index
  literal,           ///< of the node's `values`
  iota,              ///< 0, 1, 2 and so on
  map,               ///< [broadcast as in NumPy] op, activation. `Op::copy` converts.
  concat,            ///< [pieces] dim
  reduce,            ///< [x] reduction, dim, which stays as 1
  matmul,            ///< [a, b, bias, residual] factor, activation
  softmax,           ///< [x] dim, is_log
  gather,            ///< [table, indices]
  scatter,           ///< [table, indices of rank 1, list] op
  softmax_backward,  ///< [x, grad_y] as softmax
  // Views.
  reshape,
  permute,  ///< order
  slice,    ///< dim, index of the first, step
  expand,   ///< at the same rank
  alias,    ///< index, which keeps it apart from all others
  // Calls, which have no value but their parts.
  norm,           ///< [x, weight, bias] factor for eps, is_centred -> y, mean, rstd
  norm_backward,  ///< [x, weight, bias, grad_y, mean, rstd] -> the gradients of the first three
  attention,      ///< [q, k, v, bias, mask] factor, softcap, causal -> out, lse
  attention_backward,  ///< [q, k, v, bias, mask, grad_out, out, lse] -> those of the first four
  /// [q, k, v, bias, mask, grad_out, four tangents] -> those of the first four, and of grad_out
  attention_double_backward,
  part,  ///< [call] index
};

constexpr bool is_view(Kind kind) { return kind >= Kind::reshape && kind <= Kind::alias; }
constexpr bool is_call(Kind kind) { return kind >= Kind::norm && kind < Kind::part; }

struct Parameters {
  bool operator==(const Parameters&) const = default;

  Op op = Op::copy;
  Reduction reduction = Reduction::sum;
  int dim = 0;
  Index index = 0;
  Index step = 1;
  Dims order = {};
  double factor = 1;
  double softcap = 0;
  Activation activation = Activation::none;
  Causal causal = Causal::none;
  bool is_log = false;
  bool is_centred = false;
};

class Graph;
struct Node;

/// A node of a graph, or none.
class Value {
 public:
  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_; }
  const Node& operator*() const { return *node_; }
  bool operator==(const Value&) const = default;

  int rank() const;
  Index size() const;
  Index extent(int dim) const;              ///< A negative one counts from the last.
  Value operand(std::size_t number) const;  ///< None, beyond the last.
  bool is(Kind kind) const;
  bool is(Op op) const;

 private:
  const Node* node_ = nullptr;
};

using Values = std::vector<Value>;
using Words = std::vector<Word>;

/// The file's node for which a primitive is made.
struct Origin {
  std::string_view title;
  /// It reads no input's elements, but changes with their extents. So it is no constant to store.
  bool follows_extents = false;
};

struct Node {
  Kind kind;
  ElementType type;
  Dims extents;
  Values operands = {};
  Parameters with = {};
  std::shared_ptr<const Words> values = {};  ///< row-major, if the host knows them
  Origin origin = {};
  Graph* graph = nullptr;
  int id = 0;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// The caller has checked the operands. graph/build.hpp has functions that do.
  Value add(Node node);

  /// Counts host work that is worth so many nodes towards `most_nodes`.
  void count_work(Index nodes);

  int size() const { return static_cast<int>(nodes_.size()); }
  Value at(int id) const { return Value(&nodes_[id]); }

  /// For a plan's last changes, after which nothing is added.
  Node& edit(Value value) { return nodes_[value->id]; }

  Origin origin;  ///< of the nodes that are added next

 private:
  std::deque<Node> nodes_;
  std::unordered_multimap<std::uint64_t, Value> by_hash_;
  Index requests_ = 0;
};

/// Throws if an extent is negative, or they are too large, even beside a zero.
Index count_of(const Dims& extents);
Index checked_product(Index a, Index b);

/// Of all that says what a node is, but its operands. Each `seed` gives another function.
std::uint64_t hash_of(const Node& node, std::uint64_t seed);
std::uint64_t mixed(std::uint64_t hash, std::uint64_t word);

void print(std::ostream& stream, Value value);

inline int Value::rank() const { return node_->extents.size(); }
inline Index Value::size() const { return count_of(node_->extents); }
inline Index Value::extent(int dim) const { return node_->extents[dim < 0 ? dim + rank() : dim]; }
inline Value Value::operand(std::size_t number) const {
  return number < node_->operands.size() ? node_->operands[number] : Value();
}
inline bool Value::is(Kind kind) const { return node_ != nullptr && node_->kind == kind; }
inline bool Value::is(Op op) const { return is(Kind::map) && node_->with.op == op; }

}  // namespace quern::detail::model
