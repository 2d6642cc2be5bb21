// The numbers here are those of the fields in onnx.proto. A case names the wire type too, so a
// field of another is skipped as an unknown one.
#include "core/model/onnx/file.hpp"

#include <protozero/pbf_reader.hpp>

#include "core/model/errors.hpp"
#include "core/model/graph/graph.hpp"

namespace quern::detail::model::onnx {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr std::uint32_t number(std::uint32_t field) { return tag_and_type(field, Wire::varint); }
constexpr std::uint32_t bytes(std::uint32_t field) {
  return tag_and_type(field, Wire::length_delimited);
}

std::string_view text_of(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

// Each takes the reader's field if it is this one, packed or not.

bool take_integers(Reader& reader, std::uint32_t field, std::vector<Index>& all) {
  if (reader.tag_and_type() == number(field)) {
    all.push_back(reader.get_int64());
  } else if (reader.tag_and_type() == bytes(field)) {
    for (const Index value : reader.get_packed_int64()) all.push_back(value);
  } else {
    return false;
  }
  return true;
}

template <class Real>
bool take_reals(Reader& reader, std::uint32_t field, std::vector<double>& all) {
  constexpr bool is_float = sizeof(Real) == 4;
  const auto append = [&](const auto& values) {
    all.insert(all.end(), values.begin(), values.end());
  };
  if (reader.tag_and_type() == tag_and_type(field, is_float ? Wire::fixed32 : Wire::fixed64)) {
    all.push_back(is_float ? reader.get_float() : reader.get_double());
  } else if (reader.tag_and_type() == bytes(field)) {
    is_float ? append(reader.get_packed_float()) : append(reader.get_packed_double());
  } else {
    return false;
  }
  return true;
}

/// The texts in fields 1 and 2, and the number in field 2.
struct Pair {
  explicit Pair(Reader reader) {
    while (reader.next()) {
      // clang-format off
      switch (reader.tag_and_type()) {
        case bytes(1): key = text_of(reader); break;
        case bytes(2): text = text_of(reader); break;
        case number(2): integer = reader.get_int64(); break;
        default: reader.skip();
      }
      // clang-format on
    }
  }

  std::string_view key;
  std::string_view text;
  Index integer = 0;
};

/// It counts the parts that it makes, each of which is far larger than its least bytes.
class Parser {
 public:
  File model(Reader reader) {
    bool has_graph = false;
    bool has_opset = false;
    while (reader.next()) {
      if (reader.tag_and_type() == bytes(7)) {
        graph(reader.get_message());
        has_graph = true;
      } else if (reader.tag_and_type() == bytes(8)) {
        const Pair set(reader.get_message());
        if (set.key.empty() || set.key == "ai.onnx") file_.opset = set.integer;
        has_opset = true;
      } else {
        reader.skip();
      }
    }
    require(has_graph && has_opset, "it is no whole ONNX model, as it has no ",
            has_graph ? "operator set" : "graph");
    return std::move(file_);
  }

 private:
  template <class Part>
  Part& another(std::vector<Part>& parts) {
    require(++parts_ <= most_nodes, "it has more than ", most_nodes,
            " nodes, attributes, tensors and uses of them");
    return parts.emplace_back();
  }

  // clang-format off
  void graph(Reader reader) {
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case bytes(1): node(reader.get_message(), another(file_.nodes)); break;
        case bytes(5): tensor(reader.get_message(), another(file_.initializers)); break;
        case bytes(11): declaration(reader.get_message(), another(file_.inputs)); break;
        case bytes(12): declaration(reader.get_message(), another(file_.outputs)); break;
        case bytes(15): fail("sparse initializers are not supported");
        default: reader.skip();
      }
    }
  }

  void node(Reader reader, Node& node) {
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case bytes(1): another(node.inputs) = text_of(reader); break;
        case bytes(2): another(node.outputs) = text_of(reader); break;
        case bytes(3): node.name = text_of(reader); break;
        case bytes(4): node.op = text_of(reader); break;
        case bytes(5): attribute(reader.get_message(), another(node.attributes)); break;
        case bytes(7): node.domain = text_of(reader); break;
        default: reader.skip();
      }
    }
  }

  void attribute(Reader reader, Attribute& attribute) {
    while (reader.next()) {
      if (take_reals<float>(reader, 2, attribute.reals) ||
          take_reals<float>(reader, 7, attribute.reals) ||
          take_integers(reader, 3, attribute.integers) ||
          take_integers(reader, 8, attribute.integers)) {
        continue;
      }
      switch (reader.tag_and_type()) {
        case bytes(1): attribute.name = text_of(reader); break;
        case bytes(4): case bytes(9): another(attribute.texts) = text_of(reader); break;
        case bytes(5): tensor(reader.get_message(), another(attribute.tensors)); break;
        case number(20): attribute.type = Attribute::Type(min(reader.get_uint64(), 255U)); break;
        default: reader.skip();
      }
    }
  }

  static void tensor(Reader reader, Tensor& tensor) {
    while (reader.next()) {
      if (take_integers(reader, 1, tensor.extents) ||
          take_reals<float>(reader, 4, tensor.reals) ||
          take_reals<double>(reader, 10, tensor.reals) ||
          take_integers(reader, 5, tensor.integers) || take_integers(reader, 7, tensor.integers)) {
        continue;
      }
      switch (reader.tag_and_type()) {
        case number(2): tensor.type = reader.get_int64(); break;
        case bytes(8): tensor.name = text_of(reader); break;
        case bytes(9): tensor.raw = text_of(reader); break;
        case bytes(13): external_entry(Pair(reader.get_message()), tensor); break;
        case number(14): tensor.is_external = reader.get_int64() == 1; break;
        default: reader.skip();
      }
    }
  }
  // clang-format on

  static void external_entry(const Pair& entry, Tensor& tensor) {
    if (entry.key == "location") tensor.location = entry.text;
    if (entry.key == "offset") tensor.offset = entry.text;
    if (entry.key == "length") tensor.length = entry.text;
  }

  /// Calls `visit(message)` for each in this field.
  template <class Visit>
  static void for_each(Reader reader, std::uint32_t field, const Visit& visit) {
    while (reader.next(field, Wire::length_delimited)) visit(reader.get_message());
  }

  void declaration(Reader reader, Declaration& declaration) {
    declaration.name = Pair(reader).key;
    for_each(reader, 2, [&](Reader type) {
      for_each(type, 1, [&](Reader tensor) {
        for_each(tensor, 2, [&](Reader shape) {
          declaration.extents.emplace();
          for_each(shape, 1, [&](Reader dim) { extent(dim, another(*declaration.extents)); });
        });
        while (tensor.next(1, Wire::varint)) declaration.type = tensor.get_int64();
      });
    });
  }

  static void extent(Reader reader, Declaration::Extent& extent) {
    extent.name = Pair(reader).text;
    while (reader.next(1, Wire::varint)) extent.size = max(reader.get_int64(), -1);
  }

  File file_;
  Index parts_ = 0;
};

}  // namespace

File parse(std::string_view bytes) {
  try {
    return Parser().model(Reader(bytes.data(), bytes.size()));
  } catch (const protozero::exception& error) {
    fail("it is truncated, or no ONNX file (", error.what(), ")");
  }
}

}  // namespace quern::detail::model::onnx
