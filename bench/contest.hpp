// A contest is one piece of work and the contenders that do it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <quern/detail/basic_tensor_ref.hpp>

namespace quern::bench {

/// A dense tensor.
struct Shape {
  Dims extents;
  bool column_major = false;
};

/// One call's tensors: the inputs, then the output.
using Tensors = std::vector<MutableTensorRef>;
using Call = std::function<void(const Tensors&)>;

struct Contender {
  std::string name;
  Call call;
};

struct Contest {
  std::string operation;
  std::string description;
  ElementType type;
  std::vector<Shape> shapes;  ///< of the `Tensors`
  bool reads_output = false;
  double flops = 0;

  /// Cuts a call's tensors down to a part of the work that the reference can do in a moment.
  std::function<Tensors(Tensors)> sample;
  Call reference;
  std::vector<Contender> contenders;
  bool with_copies = true;  ///< false where another contest times those of this size
};

/// Registers a benchmark `operation/type description/contender` for each contender, which checks
/// the result and then times it on a cold cache. With `with_copies`, two more time a copy of the
/// same size.
void enter(const Contest& contest);

/// Frees the tensors of the last contest. Call it before Kokkos is finalised.
void release_tensors();

}  // namespace quern::bench
