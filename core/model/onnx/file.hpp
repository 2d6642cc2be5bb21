// The contents of an ONNX file, as it says them. Names and data refer to the file's bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <quern/dims.hpp>

namespace quern::detail::model::onnx {

struct Tensor {
  std::string_view name;
  Index type = 0;
  std::vector<Index> extents;
  // The elements are in one of these.
  std::optional<std::string_view> raw;
  std::vector<double> reals;
  std::vector<Index> integers;  ///< which hold the bits of 16-bit numbers too
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
};

struct Attribute {
  enum class Type : std::uint8_t { other, real, integer, text, tensor, reals = 6, integers, texts };

  std::string_view name;
  Type type = Type::other;
  std::vector<double> reals;
  std::vector<Index> integers;
  std::vector<std::string_view> texts;
  std::vector<Tensor> tensors;
};

struct Node {
  std::string_view name;
  std::string_view domain;
  std::string_view op;
  std::vector<std::string_view> inputs;  ///< An empty name is an absent one.
  std::vector<std::string_view> outputs;
  std::vector<Attribute> attributes;
};

struct Declaration {
  struct Extent {
    Index size = -1;
    std::string_view name;
  };

  std::string_view name;
  Index type = 0;  ///< 0 unless it is a tensor
  std::optional<std::vector<Extent>> extents;
};

struct File {
  Index opset = 0;
  std::vector<Node> nodes;
  std::vector<Tensor> initializers;
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
};

/// Throws `std::invalid_argument` unless the bytes are a model. It does not enter subgraphs.
File parse(std::string_view bytes);

}  // namespace quern::detail::model::onnx
