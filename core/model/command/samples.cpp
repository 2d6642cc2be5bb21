#include "core/model/command/samples.hpp"

#include <random>
#include <set>

#include "core/model/graph/known.hpp"

namespace quern::detail::model {

Samples::Samples(const Executor& executor, const Runner& network, const Runner& model,
                 const std::vector<std::string>& of, const OpenExtents& open) {
  const std::vector<Port>& ports = model.definition().inputs();
  std::set<std::string> names;
  for (const Port& port : network.definition().inputs()) {
    require(port.has_rank && !port.decides_extents, "there is no plan without ",
            port.has_rank ? "the values" : "the rank", " of ", Quoted{port.name});
    Dims extents;
    for (const auto& [size, name] : port.extents) {
      extents.push_back(size >= 0                   ? size
                        : open.named.contains(name) ? open.named.at(name)
                                                    : open.others);
      if (size < 0 && !name.empty()) names.insert(name);
    }
    inputs.push_back({port.name, make(executor, port.type, extents)});
  }
  std::string listed;
  for (const std::string& name : names)
    listed += text(listed.empty() ? "; there are: " : ", ", Quoted{name});
  for (const auto& [name, size] : open.named)
    require(names.contains(name), "no input has an extent ", Quoted{name}, listed);

  const auto of_network = network.output_extents(inputs);
  for (const std::string& name : of) {
    const Port& port = ports[inputs.size()];
    const int output = find_port(network.definition().outputs(), name, "output");
    inputs.push_back({port.name, make(executor, port.type, (*of_network)[output])});
  }
  const auto of_model = model.output_extents(inputs);
  for (const Port& port : model.definition().outputs())
    outputs.push_back({port.name, make(executor, port.type, (*of_model)[outputs.size()])});
}

MutableTensorRef Samples::make(const Executor& executor, ElementType type, const Dims& extents) {
  const Index size = size_of(type);
  const Index count = count_of(extents);
  auto* const data =
      static_cast<std::byte*>(blocks_.emplace_back(allocate(executor, count * size))->data);
  const Index period = min(count, 1 << 16);
  std::vector<std::byte> bytes(period * size);
  std::minstd_rand random;
  for (Index i = 0; i < period; ++i) {
    const Word word = is_floating(type) ? Word::of(std::uniform_real_distribution<>()(random))
                                        : Word{type == ElementType::boolean ? 1 : 0};
    write_word(word, bytes.data(), type, i);
  }
  for (Index first = 0; first < count; first += period)
    upload(executor, data + first * size, bytes.data(), min(period, count - first) * size);
  return {data, type, executor.memory, extents, row_major_strides(extents)};
}

}  // namespace quern::detail::model
