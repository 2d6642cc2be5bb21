#include "python/src/options.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <nanobind/stl/vector.h>

namespace quern::python {
namespace {

template <class Enum>
struct Spelling {
  const char* text;  ///< null for None
  Enum value;
};

constexpr auto activations =
    std::to_array<Spelling<Activation>>({{"relu", Activation::relu},
                                         {"gelu", Activation::gelu},
                                         {"gelu_tanh", Activation::gelu_tanh},
                                         {"silu", Activation::silu},
                                         {"sigmoid", Activation::sigmoid},
                                         {"tanh", Activation::tanh},
                                         {"softplus", Activation::softplus},
                                         {"elu", Activation::elu},
                                         {"leaky_relu", Activation::leaky_relu},
                                         {nullptr, Activation::none}});
constexpr auto causalities =
    std::to_array<Spelling<Causal>>({{"top_left", Causal::top_left},
                                     {"bottom_right", Causal::bottom_right},
                                     {nullptr, Causal::none}});
constexpr auto precisions =
    std::to_array<Spelling<Precision>>({{"full", Precision::full}, {"tf32", Precision::tf32}});

bool spells(nb::handle given, const char* text) {
  if (text == nullptr) return given.is_none();
  return nb::isinstance<nb::str>(given) && PyUnicode_CompareWithASCIIString(given.ptr(), text) == 0;
}

nb::object object_of(const char* text) { return text == nullptr ? nb::none() : nb::cast(text); }

auto choose(const OptionReader& reader, const auto& spellings) {
  for (const auto& spelling : spellings) {
    if (spells(reader.given, spelling.text)) return spelling.value;
  }
  std::string expected;
  for (const auto& spelling : spellings) {
    if (!expected.empty()) expected.append(&spelling == &spellings.back() ? " or " : ", ");
    expected.append(nb::repr(object_of(spelling.text)).c_str());
  }
  reader.refuse(PyExc_ValueError, expected);
}

template <class Enum>
nb::object spell(Enum value, const auto& spellings) {
  return object_of(std::ranges::find(spellings, value, &Spelling<Enum>::value)->text);
}

}  // namespace

nb::object spelling_of(Activation value) { return spell(value, activations); }
nb::object spelling_of(Causal value) { return spell(value, causalities); }
nb::object spelling_of(Precision value) { return spell(value, precisions); }

void OptionReader::refuse(PyObject* exception, const std::string& expected) const {
  call.fail(exception, name, "must be " + expected + ", not " + nb::repr(given).c_str());
}

void OptionReader::operator()(bool& value) const {
  if (!nb::try_cast(given, value)) refuse(PyExc_TypeError, "True or False");
}

void OptionReader::operator()(Index& value) const {
  if (PyIndex_Check(given.ptr()) == 0 || !nb::try_cast(given, value)) {
    refuse(PyExc_TypeError, "a 64-bit integer");
  }
}

void OptionReader::operator()(int& value) const {
  if (PyIndex_Check(given.ptr()) == 0 || !nb::try_cast(given, value)) {
    refuse(PyExc_TypeError, "a 32-bit integer");
  }
}

void OptionReader::operator()(std::optional<double>& value) const {
  if (!given.is_none()) value = call.factor(name, given);
}

void OptionReader::operator()(Dims& value) const {
  std::vector<Index> dims;
  if (!nb::try_cast(given, dims)) refuse(PyExc_TypeError, "a sequence of integers");
  if (dims.size() > max_rank) {
    call.fail(PyExc_ValueError, name,
              "names more than " + std::to_string(max_rank) + " dimensions");
  }
  value = dims;
}

void OptionReader::operator()(Activation& value) const { value = choose(*this, activations); }
void OptionReader::operator()(Causal& value) const { value = choose(*this, causalities); }
void OptionReader::operator()(Precision& value) const { value = choose(*this, precisions); }

void OptionReader::operator()(Window& value) const {
  if (given.is_none()) return;
  constexpr const char* expected = "(left, right), each a 64-bit integer or None";
  const auto limit_of = [&](nb::handle side) -> std::optional<Index> {
    if (side.is_none()) return std::nullopt;
    Index keys = 0;
    if (PyIndex_Check(side.ptr()) == 0 || !nb::try_cast(side, keys))
      refuse(PyExc_TypeError, expected);
    return keys;
  };
  const bool is_sequence = nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given);
  if (!is_sequence || nb::len(given) != 2) refuse(PyExc_TypeError, expected);
  value = {.left = limit_of(given[0]), .right = limit_of(given[1])};
}

void OptionReader::operator()(Dropout& value) const {
  if (given.is_none()) return;
  value.p = call.factor("dropout.p", given[0]);
  nb::object seed = given[1];
  nb::object offset = given[2];
  if (value.p > 0 && seed.is_none() && offset.is_none()) {
    const nb::handle drawn = call.draw_dropout();
    seed = drawn[0];
    offset = drawn[1];
  }
  value.seed = seed.is_none() ? 0 : nb::cast<std::uint64_t>(seed);
  if (!offset.is_none()) value.offset = call.read("dropout.offset", offset, Holds::integers);
}

}  // namespace quern::python
