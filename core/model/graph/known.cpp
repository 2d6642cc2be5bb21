#include "core/model/graph/known.hpp"

#include <algorithm>
#include <cstring>

#include "core/patterns/program/instructions.hpp"
#include "core/runtime/canonical.hpp"
#include "core/runtime/dispatch.hpp"

namespace quern::detail::model {
namespace {

/// As `with_any_element`, whose visitor a GPU must be able to call.
template <class Visit>
void with_element(ElementType type, const Visit& visit) {
  if (is_floating(type)) return with_type(type, [&]<class T>() { visit(T{}); });
  if (type == ElementType::boolean) return visit(bool{});
  type == ElementType::int32 ? visit(std::int32_t{}) : visit(Index{});
}

Dims broadcast_strides(const Dims& from, const Dims& to) {
  const Dims own = row_major_strides(from);
  Dims strides;
  for (int dim = from.size() - to.size(); dim < from.size(); ++dim)
    strides.push_back(dim < 0 || from[dim] == 1 ? 0 : own[dim]);
  return strides;
}

Words picked(const Words& words, const Dims& extents, const Dims& strides, Index start = 0) {
  Words result(count_of(extents));
  for (Index i = 0; i < std::ssize(result); ++i)
    result[i] = words[start + offset_of(i, extents, strides)];
  return result;
}

Words mapped(const Node& node, std::vector<Words> operands) {
  const ElementType type = node.operands.back()->type;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value operand = node.operands[i];
    operands[i] =
        picked(operands[i], node.extents, broadcast_strides(operand->extents, node.extents));
    for (Word& word : operands[i])
      word = operand->type == type ? word : converted(word, operand->type, type);
  }
  operands.resize(3, operands[0]);
  // Shape arithmetic must not suffer in a model of 16 bits, so only a cast rounds to those.
  const bool keeps_float =
      is_floating(node.type) && (node.with.op != Op::copy || !is_floating(type));
  const ElementType rounded = keeps_float ? real_type_of(node.type) : node.type;
  Words result(operands[0].size());
  const auto compute = [&]<class Number>(std::size_t i, Number /*tag*/) {
    return Word::of(evaluate(node.with.op, operands[0][i].as<Number>(), operands[1][i].as<Number>(),
                             operands[2][i].as<Number>()));
  };
  for (std::size_t i = 0; i < result.size(); ++i)
    result[i] = converted(is_floating(type) ? compute(i, 0.0) : compute(i, Index{}), type, rounded);
  return result;
}

Words concatenated(const Node& node, const std::vector<Words>& pieces) {
  const Index rounds = count_of(std::span(node.extents.begin(), node.with.dim));
  Words result;
  for (Index round = 0; round < rounds; ++round) {
    for (const Words& piece : pieces) {
      const Index length = std::ssize(piece) / rounds;
      result.insert(result.end(), piece.begin() + round * length,
                    piece.begin() + (round + 1) * length);
    }
  }
  return result;
}

Words gathered(const Node& node, const Words& table, const Words& indices) {
  const Index rows = node.operands[0].extent(0);
  Words result;
  for (const auto [row] : indices) {
    require(is_below(row, rows), "the index ", row, " is outside a dimension of ", rows);
    const Index length = std::ssize(table) / rows;
    result.insert(result.end(), table.begin() + row * length, table.begin() + (row + 1) * length);
  }
  return result;
}

bool is_foldable(const Node& node) {
  if (node.kind == Kind::map) return node.with.op < Op::activate;
  return node.kind == Kind::iota || node.kind == Kind::concat || node.kind == Kind::gather ||
         (is_view(node.kind) && node.kind != Kind::expand);
}

bool is_known(Value value) {
  return value->values ||
         (value.is(Kind::expand) && value.operand(0)->values && value.size() <= most_known);
}

}  // namespace

Word read_word(const void* data, ElementType type, Index offset) {
  Word word;
  with_element(type, [&]<class T>(T element) {
    std::memcpy(static_cast<void*>(&element),
                static_cast<const std::byte*>(data) + offset * Index{sizeof(T)}, sizeof(T));
    word = is_floating(type) ? Word::of(number_at<double>(&element))
                             : Word::of(number_at<Index>(&element));
  });
  return word;
}

void write_word(Word word, void* data, ElementType type, Index offset) {
  with_element(type, [&]<class T>(T /*tag*/) {
    static_cast<T*>(data)[offset] = is_floating(type) ? detail::converted<T>(word.as<double>())
                                                      : detail::converted<T>(word.bits);
  });
}

Word converted(Word word, ElementType from, ElementType to) {
  with_element(to, [&]<class T>(T element) {
    element = is_floating(from) ? detail::converted<T>(word.as<double>())
                                : detail::converted<T>(word.bits);
    word = read_word(&element, to, 0);
  });
  return word;
}

std::optional<Words> words_of(Value value) {
  if (!is_known(value)) return std::nullopt;
  if (value->values) return *value->values;
  const Value source = value.operand(0);
  return picked(*source->values, value->extents,
                broadcast_strides(source->extents, value->extents));
}

std::optional<Word> uniform_word(Value value) {
  if (value.is(Kind::expand)) value = value.operand(0);
  if (!value || !value->values || value->values->size() != 1) return std::nullopt;
  return value->values->front();
}

std::optional<double> uniform_number(Value value) {
  const std::optional<Word> word = uniform_word(value);
  if (!word) return std::nullopt;
  return is_floating(value->type) ? word->as<double>() : static_cast<double>(word->bits);
}

std::optional<Words> folded(const Node& node) {
  if (!is_foldable(node) || !std::ranges::all_of(node.operands, is_known)) return std::nullopt;
  std::vector<Words> operands;
  operands.reserve(node.operands.size());
  for (const Value operand : node.operands) operands.push_back(*words_of(operand));
  if (node.kind == Kind::map) return mapped(node, operands);
  if (node.kind == Kind::concat) return concatenated(node, operands);
  if (node.kind == Kind::gather) return gathered(node, operands[0], operands[1]);
  if (node.kind == Kind::reshape) return operands[0];
  if (node.kind == Kind::iota) {
    Words positions(node.extents[0]);
    for (Index i = 0; i < node.extents[0]; ++i) positions[i] = {i};
    return positions;
  }
  const auto [start, strides] = strides_of_view(node, row_major_strides(node.operands[0]->extents));
  return picked(operands[0], node.extents, strides, start);
}

Index offset_of(Index position, const Dims& extents, const Dims& strides) {
  Index offset = 0;
  for (int dim = extents.size() - 1; dim >= 0; --dim)
    offset += divmod(position, extents[dim]) * strides[dim];
  return offset;
}

std::pair<Index, Dims> strides_of_view(const Node& view, const Dims& strides) {
  const Parameters& with = view.with;
  Dims result = strides;
  for (int dim = 0; dim < strides.size(); ++dim) {
    if (view.kind == Kind::permute) result[dim] = strides[static_cast<int>(with.order[dim])];
    if (view.kind == Kind::expand && view.operands[0].extent(dim) == 1) result[dim] = 0;
  }
  if (view.kind != Kind::slice) return {0, result};
  result[with.dim] *= with.step;
  return {with.index * strides[with.dim], result};
}

}  // namespace quern::detail::model
