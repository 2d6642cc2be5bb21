// GPT-2's weights, as Views in the memory of the best execution space that quern was built for.
#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <vector>

#include <Kokkos_Core.hpp>

#include <quern/quern.hpp>

#include "config.hpp"
#include "safetensors.hpp"

namespace gpt2 {

using Space = std::tuple_element_t<0, quern::WithSpaces<std::tuple>>;

template <class Data>
using Array = Kokkos::View<Data, Kokkos::LayoutRight, Space>;

struct Norm {
  Array<float*> weight;
  Array<float*> bias;
};

struct Linear {
  Array<float**> weight;  ///< `[outputs, inputs]`
  Array<float*> bias;
};

struct Layer {
  Norm attention_norm;
  Linear to_heads;  ///< gives the queries, keys and values side by side
  Linear from_heads;
  Norm mlp_norm;
  Linear up;
  Linear down;
};

struct Weights {
  Array<float**> tokens;
  Array<float**> positions;
  std::vector<Layer> layers;
  Norm last_norm;
};

template <class Data, class... Extents>
Array<Data> upload(const Safetensors& file, const std::string& name, Extents... extents) {
  std::vector<float> elements = file.read(name, {extents...});
  const Array<Data> array(name, extents...);
  Kokkos::deep_copy(array, Kokkos::View<Data, Kokkos::LayoutRight, Kokkos::HostSpace>(
                               elements.data(), extents...));
  return array;
}

inline Weights read_weights(const Safetensors& file, const Config& config) {
  const std::size_t width = config.width;
  const auto norm = [&](const std::string& name) {
    return Norm{upload<float*>(file, name + ".weight", width),
                upload<float*>(file, name + ".bias", width)};
  };
  // The file has `[inputs, outputs]`. One token is multiplied fastest by the transpose of that.
  const auto linear = [&](const std::string& name, std::size_t inputs, std::size_t outputs) {
    const auto stored = upload<float**>(file, name + ".weight", inputs, outputs);
    const Array<float**> weight(name, outputs, inputs);
    quern::transpose(stored, weight);
    Space().fence();  // before `stored` is freed
    return Linear{weight, upload<float*>(file, name + ".bias", outputs)};
  };

  const std::string root = file.has("transformer.wte.weight") ? "transformer." : "";
  Weights weights{upload<float**>(file, root + "wte.weight", config.vocabulary.size(), width),
                  upload<float**>(file, root + "wpe.weight", config.positions, width),
                  {},
                  norm(root + "ln_f")};
  for (std::size_t i = 0; i < config.layers; ++i) {
    const std::string layer = root + "h." + std::to_string(i);
    weights.layers.push_back({norm(layer + ".ln_1"),
                              linear(layer + ".attn.c_attn", width, 3 * width),
                              linear(layer + ".attn.c_proj", width, width), norm(layer + ".ln_2"),
                              linear(layer + ".mlp.c_fc", width, 4 * width),
                              linear(layer + ".mlp.c_proj", 4 * width, width)});
  }
  return weights;
}

}  // namespace gpt2
