#include "core/model/onnx/operator.hpp"

#include <algorithm>

#include "core/model/graph/known.hpp"

namespace quern::detail::model::onnx {
namespace {

using Type = Attribute::Type;

Words known_words(Value value) {
  if (!value) return {};
  std::optional<Words> words = words_of(value);
  require(words.has_value(), value, " decides extents, so it must have at most ", most_known,
          " elements, and follow from constants and extents by plain arithmetic");
  return std::move(*words);
}

}  // namespace

bool Attributes::has(std::string_view name) const {
  return std::ranges::count(node_.attributes, name, &Attribute::name) > 0;
}

const Attribute* Attributes::find(std::string_view name, Type type) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return nullptr;
  is_read_[found - node_.attributes.begin()] = true;
  require(found->type == type, "its attribute ", name, " has the wrong type");
  return &*found;
}

Index Attributes::integer(std::string_view name, std::optional<Index> otherwise) {
  const Attribute* const found = find(name, Type::integer);
  require(found != nullptr || otherwise, "it lacks the attribute ", name);
  if (found == nullptr) return *otherwise;
  return found->integers.empty() ? 0 : found->integers.back();
}

double Attributes::real(std::string_view name, double otherwise) {
  const Attribute* const found = find(name, Type::real);
  if (found == nullptr) return otherwise;
  return found->reals.empty() ? 0 : found->reals.back();
}

std::string_view Attributes::text(std::string_view name) {
  const Attribute* const found = find(name, Type::text);
  require(found != nullptr, "it lacks the attribute ", name);
  return found->texts.empty() ? "" : found->texts.back();
}

Integers Attributes::integers(std::string_view name) {
  const Attribute* const found = find(name, Type::integers);
  return found == nullptr ? Integers() : found->integers;
}

std::vector<double> Attributes::reals(std::string_view name) {
  const Attribute* const found = find(name, Type::reals);
  return found == nullptr ? std::vector<double>() : found->reals;
}

std::vector<std::string_view> Attributes::texts(std::string_view name) {
  const Attribute* const found = find(name, Type::texts);
  return found == nullptr ? std::vector<std::string_view>() : found->texts;
}

int Attributes::choice(std::string_view name, std::initializer_list<std::string_view> supported) {
  const Attribute* const found = find(name, Type::text);
  if (found == nullptr || found->texts.empty()) return 0;
  const auto* const chosen = std::ranges::find(supported, found->texts.back());
  require(chosen != supported.end(), name, " = ", Quoted{found->texts.back()}, " is not supported");
  return static_cast<int>(chosen - supported.begin());
}

std::pair<ElementType, Word> Attributes::element(std::string_view name) {
  const Attribute* const found = find(name, Type::tensor);
  if (found == nullptr || found->tensors.empty()) return {types_(1), Word::of(0.0)};
  const StoredTensor tensor(found->tensors.back(), types_, model_);
  require(tensor.size() == 1, "its attribute ", name, " must have one element");
  return {tensor.type(), tensor.words()->front()};
}

void Attributes::ignore(std::initializer_list<std::string_view> names) {
  for (std::size_t i = 0; i < is_read_.size(); ++i) {
    if (std::ranges::count(names, node_.attributes[i].name) > 0) is_read_[i] = true;
  }
}

void Attributes::check_all_read() const {
  for (std::size_t i = 0; i < is_read_.size(); ++i)
    require(is_read_[i], "its attribute ", Quoted{node_.attributes[i].name}, " is not supported");
}

Integers Arguments::integers(std::size_t number) const {
  const Value value = (*this)[number];
  require(!value || value->type >= ElementType::int32, value, " must hold integers");
  Integers result;
  for (const Word word : known_words(value)) result.push_back(word.bits);
  return result;
}

std::vector<double> Arguments::reals(std::size_t number) const {
  const Value value = (*this)[number];
  std::vector<double> result;
  for (const Word word : known_words(value))
    result.push_back(converted(word, value->type, ElementType::float64).as<double>());
  return result;
}

}  // namespace quern::detail::model::onnx
