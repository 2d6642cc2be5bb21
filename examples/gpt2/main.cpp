// Continues a prompt of token ids with GPT-2, always taking the likeliest token.
#include <algorithm>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <vector>

#include <Kokkos_Core.hpp>

#include "arguments.hpp"
#include "model.hpp"

namespace gpt2 {
namespace {

int likeliest(const Array<float*>& logits) {
  using Reducer = Kokkos::MaxFirstLoc<float, int>;
  Reducer::value_type best;
  Kokkos::parallel_reduce(
      "gpt2::likeliest", Kokkos::RangePolicy<Space>(0, logits.size()),
      KOKKOS_LAMBDA(int id, Reducer::value_type& so_far) {
        if (logits(id) <= so_far.val || Kokkos::isnan(logits(id))) return;
        so_far.val = logits(id);
        so_far.loc = id;
      },
      Reducer(best));
  if (best.loc >= logits.extent_int(0)) throw std::runtime_error("the weights give NaN logits");
  return best.loc;
}

/// Returns the prompt and `count` more tokens. If `record` is open, it gets each one's logits.
std::vector<int> generate(const Model& model, std::vector<int> ids, std::size_t count,
                          std::ofstream& record) {
  for (std::size_t step = 0; step < count; ++step) {
    const Array<float*> logits = model.predict(ids, step == 0 ? 0 : ids.size() - 1);
    ids.push_back(likeliest(logits));
    if (!record.is_open()) continue;
    const auto copy = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), logits);
    record.write(reinterpret_cast<const char*>(copy.data()),
                 static_cast<std::streamsize>(copy.size() * sizeof(float)));
  }
  return ids;
}

void run(const Arguments& arguments) {
  const Config config = read_config(arguments.folder);
  check_fit(arguments, config);
  const Safetensors file(arguments.folder / "model.safetensors");
  const Model model(config, read_weights(file, config), arguments.prompt.size() + arguments.count);

  std::ofstream record;
  const auto check_record = [&] {
    if (!record) throw std::runtime_error(arguments.logits.string() + " cannot be written");
  };
  // A GPU loads each kernel when it first runs, which is not to be timed.
  generate(model, arguments.prompt, std::min<std::size_t>(arguments.count, 2), record);
  if (!arguments.logits.empty()) record.open(arguments.logits, std::ios::binary);
  check_record();

  const Kokkos::Timer timer;
  const std::vector<int> ids = generate(model, arguments.prompt, arguments.count, record);
  const double rate = static_cast<double>(arguments.count) / timer.seconds();
  record.flush();
  check_record();

  for (const int id : ids) std::cout << config.vocabulary[id];
  std::cout << "\n\nids:";
  for (const int id : ids) std::cout << ' ' << id;
  std::cout << '\n' << rate << " tokens a second on " << Space::name() << '\n';
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    gpt2::run(gpt2::parse_arguments(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "quern_gpt2: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
