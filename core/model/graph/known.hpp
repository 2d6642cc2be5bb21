// Arithmetic on the host, for values that follow from constants and extents alone.
#pragma once

#include <optional>

#include "core/model/graph/graph.hpp"

namespace quern::detail::model {

/// A word holds a double for the floating types, and otherwise an integer.
Word read_word(const void* data, ElementType type, Index offset);
void write_word(Word word, void* data, ElementType type, Index offset);

/// As an element of `to` would hold it.
Word converted(Word word, ElementType from, ElementType to);

/// Row-major. Nothing, unless the host knows them.
std::optional<Words> words_of(Value value);

/// The word in all its elements, if the host knows that there is one.
std::optional<Word> uniform_word(Value value);
std::optional<double> uniform_number(Value value);

/// The node's elements, if its operands are known and the host has its arithmetic.
std::optional<Words> folded(const Node& node);

/// Where the element with a row-major `position` lies.
Index offset_of(Index position, const Dims& extents, const Dims& strides);

/// The offset and the strides of a view that is no reshape, in an operand with these `strides`.
std::pair<Index, Dims> strides_of_view(const Node& view, const Dims& strides);

}  // namespace quern::detail::model
