#include "tests/harness/values.hpp"

#include <cstdint>
#include <cstring>
#include <random>
#include <utility>

namespace quern {

void PrintTo(const Dims& dims, std::ostream* stream) { *stream << test::text_of(dims); }
void PrintTo(ElementType type, std::ostream* stream) { *stream << name_of(type); }

}  // namespace quern

namespace quern::test {
namespace {

/// Calls `function` with a zero of the C++ type that `type` stands for.
template <class Function>
auto with_zero_of(ElementType type, const Function& function) {
  switch (type) {
    case ElementType::float32:
      return function(float{});
    case ElementType::float16:
      return function(float16{});
    case ElementType::bfloat16:
      return function(bfloat16{});
    case ElementType::boolean:
      return function(bool{});
    case ElementType::int32:
      return function(std::int32_t{});
    case ElementType::int64:
      return function(std::int64_t{});
    default:
      return function(double{});
  }
}

std::mt19937_64& generator() {
  static std::mt19937_64 engine;
  return engine;
}

}  // namespace

double& Values::at(const Dims& index) {
  Index position = 0;
  for (int dim = 0; dim < extents.size(); ++dim) position = position * extents[dim] + index[dim];
  return elements.at(position);
}

Index count_of(const Dims& extents) {
  Index count = 1;
  for (const Index extent : extents) count *= extent;
  return count;
}

Dims index_of(Index position, const Dims& extents) {
  Dims index = extents;
  for (int dim = extents.size() - 1; dim >= 0; --dim) {
    index[dim] = position % extents[dim];
    position /= extents[dim];
  }
  return index;
}

std::vector<Index> offsets_of(const Dims& extents, const Dims& strides) {
  if (count_of(extents) == 0) return {};
  std::vector<Index> offsets(count_of(extents));
  Index block = 1;
  for (int dim = extents.size() - 1; dim >= 0; --dim) {
    const Index end = block * extents[dim];
    for (Index i = block; i < end; ++i) offsets[i] = offsets[i - block] + strides[dim];
    block = end;
  }
  return offsets;
}

std::string text_of(const Dims& dims) {
  std::string text = "[";
  for (int dim = 0; dim < dims.size(); ++dim) {
    if (dim > 0) text += ", ";
    text += std::to_string(dims[dim]);
  }
  return text + "]";
}

std::vector<Index> around(std::initializer_list<Index> edges) {
  std::vector<Index> sizes;
  for (const Index edge : edges) {
    for (Index size = edge - 1; size <= edge + 1; ++size) {
      if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
    }
  }
  return sizes;
}

Values filled(const Dims& extents, double value) {
  return {extents, std::vector<double>(count_of(extents), value)};
}

Values tabulated(const Dims& extents, const std::function<double(const Dims&)>& value_at) {
  Values values = filled(extents, 0);
  for (Index i = 0; i < values.size(); ++i) values.elements[i] = value_at(index_of(i, extents));
  return values;
}

Values mapped(Values values, const std::function<double(double)>& function) {
  for (double& element : values.elements) element = function(element);
  return values;
}

Values expanded(const Values& values, const Dims& extents) {
  const TensorRef source = values.ref();
  Dims strides;
  for (int dim = -extents.size(); dim < 0; ++dim) {
    strides.push_back(dim < -source.rank() || source.extent(dim) == 1 ? 0 : source.stride(dim));
  }
  Values result{extents, {}};
  for (const Index offset : offsets_of(extents, strides)) {
    result.elements.push_back(values.elements[offset]);
  }
  return result;
}

Values combined(Values a, const Values& b, const std::function<double(double, double)>& function) {
  const Values partners = expanded(b, a.extents);
  for (Index i = 0; i < a.size(); ++i)
    a.elements[i] = function(a.elements[i], partners.elements[i]);
  return a;
}

Values folded(const Values& values, int dim,
              const std::function<double(double, double)>& function) {
  if (dim < 0) dim += values.extents.size();
  Dims extents = values.extents;
  extents[dim] = 1;
  Values result = filled(extents, 0);
  Dims strides = result.ref().strides();
  strides[dim] = 0;
  const std::vector<Index> targets = offsets_of(values.extents, strides);
  for (Index i = 0; i < values.size(); ++i) {
    double& total = result.elements[targets[i]];
    total = function(total, values.elements[i]);
  }
  return result;
}

void restart_random_numbers() { generator().seed(); }

void restart_random_numbers(std::uint64_t seed) { generator().seed(seed); }

Index random_integer(Index lowest, Index highest) {
  return lowest + static_cast<Index>(generator()() >> 1) % (highest - lowest + 1);
}

Values uniform(const Dims& extents, double magnitude) {
  Values values = filled(extents, 0);
  for (double& element : values.elements) {
    element = magnitude * (static_cast<double>(generator()() >> 11) * 0x1p-52 - 1);
  }
  return values;
}

Values random_indices(const Dims& extents, Index count) {
  return mapped(filled(extents, 0), [&](double) { return double(random_integer(0, count - 1)); });
}

Values random_mask(const Dims& extents) {
  return mapped(uniform(extents), [](double draw) { return draw > -1.0 / 3 ? 1.0 : 0.0; });
}

void store(double value, ElementType type, std::byte* element) {
  with_zero_of(type, [&](auto zero) {
    const auto narrow = static_cast<decltype(zero)>(value);
    std::memcpy(element, &narrow, sizeof(narrow));
  });
}

double load(const std::byte* element, ElementType type) {
  return with_zero_of(type, [&](auto narrow) {
    std::memcpy(&narrow, element, sizeof(narrow));
    return static_cast<double>(narrow);
  });
}

double rounded(double value, ElementType type) {
  return with_zero_of(
      type, [&](auto zero) { return static_cast<double>(static_cast<decltype(zero)>(value)); });
}

Values rounded(Values values, ElementType type) {
  for (double& element : values.elements) element = rounded(element, type);
  return values;
}

Limits limits_of(ElementType type) {
  return with_zero_of(type, [](auto zero) {
    using Of = std::numeric_limits<decltype(zero)>;
    return Limits{static_cast<double>(Of::epsilon()), static_cast<double>(Of::denorm_min()),
                  static_cast<double>(Of::min()), static_cast<double>(Of::max())};
  });
}

}  // namespace quern::test
