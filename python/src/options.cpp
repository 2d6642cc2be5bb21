#include "python/src/options.hpp"

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

namespace quern::python {
namespace {

template <class Enum>
struct Spelling {
  const char* text;  ///< null for None
  Enum value;
};

bool spells(nb::handle given, const char* text) {
  if (text == nullptr) return given.is_none();
  return nb::isinstance<nb::str>(given) && PyUnicode_CompareWithASCIIString(given.ptr(), text) == 0;
}

template <class Enum>
Enum choose(const Call& call, const char* name, nb::handle given,
            std::initializer_list<Spelling<Enum>> spellings) {
  for (const Spelling<Enum>& spelling : spellings) {
    if (spells(given, spelling.text)) return spelling.value;
  }
  std::string problem = "must be ";
  for (const Spelling<Enum>& spelling : spellings) {
    if (&spelling != spellings.begin())
      problem.append(&spelling + 1 == spellings.end() ? " or " : ", ");
    if (spelling.text == nullptr) {
      problem.append("None");
    } else {
      problem.append("'").append(spelling.text).append("'");
    }
  }
  call.fail(PyExc_ValueError, name, problem.append(", not ").append(nb::repr(given).c_str()));
}

}  // namespace

Activation activation_of(const Call& call, nb::handle name) {
  return choose<Activation>(call, "activation", name,
                            {{"relu", Activation::relu},
                             {"gelu", Activation::gelu},
                             {"gelu_tanh", Activation::gelu_tanh},
                             {"silu", Activation::silu},
                             {nullptr, Activation::none}});
}

Causal causal_of(const Call& call, nb::handle name) {
  return choose<Causal>(call, "causal", name,
                        {{"top_left", Causal::top_left},
                         {"bottom_right", Causal::bottom_right},
                         {nullptr, Causal::none}});
}

Precision precision_of(const Call& call, nb::handle name) {
  return choose<Precision>(call, "precision", name,
                           {{"full", Precision::full}, {"tf32", Precision::tf32}});
}

Window window_of(const Call& call, nb::handle sides) {
  if (sides.is_none()) return {};
  const auto refuse = [&] {
    call.fail(PyExc_TypeError, "window",
              std::string("must be (left, right), each a 64-bit integer or None, not ")
                  .append(nb::repr(sides).c_str()));
  };
  const auto limit_of = [&](nb::handle side) -> std::optional<Index> {
    if (side.is_none()) return std::nullopt;
    Index keys = 0;
    if (PyIndex_Check(side.ptr()) == 0 || !nb::try_cast(side, keys)) refuse();
    return keys;
  };
  const bool is_sequence = nb::isinstance<nb::tuple>(sides) || nb::isinstance<nb::list>(sides);
  if (!is_sequence || nb::len(sides) != 2) refuse();
  return {.left = limit_of(sides[0]), .right = limit_of(sides[1])};
}

Dropout dropout_of(Call& call, nb::handle fields) {
  if (fields.is_none()) return {};
  const double p = call.factor("dropout.p", fields[0]);
  nb::object seed = fields[1];
  nb::object offset = fields[2];
  if (p > 0 && seed.is_none() && offset.is_none()) {
    const nb::handle drawn = call.draw_dropout();
    seed = drawn[0];
    offset = drawn[1];
  }
  return {.p = p,
          .seed = seed.is_none() ? 0 : nb::cast<std::uint64_t>(seed),
          .offset = call.option("dropout.offset", offset, Holds::integers)};
}

}  // namespace quern::python
