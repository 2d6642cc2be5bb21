// The program around a model: it continues a prompt of token ids with the likeliest tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <Kokkos_Core.hpp>

#include "common/arena.hpp"
#include "common/arguments.hpp"
#include "common/generator.hpp"
#include "common/loader.hpp"
#include "common/vocabulary.hpp"

namespace examples {

inline void report(const std::vector<int>& ids, const Vocabulary& vocabulary, double rate) {
  if (!vocabulary.empty()) {
    for (const int id : ids) std::cout << (vocabulary.contains(id) ? vocabulary.at(id) : "");
    std::cout << "\n\n";
  }
  std::cout << "ids:";
  for (const int id : ids) std::cout << ' ' << id;
  std::cout << '\n' << rate << " tokens a second on " << Space::name() << '\n';
}

template <class Model, class Config>
void continue_prompt(const Arguments& arguments) {
  const Config config = Config::read(arguments.folder / "config.json");
  check_fit(arguments, config.vocabulary, config.positions);
  const Vocabulary vocabulary = read_vocabulary(arguments.folder, config.vocabulary);

  const std::size_t length = arguments.prompt.size() + arguments.count;
  Arena arena(arguments.type);
  const Loader loader(Checkpoint(arguments.folder), arena);
  const Model model(config, read_weights(loader, config), arena, arguments.prompt.size(), length);
  const Generator<Model> generator(model, config.vocabulary, length);

  std::ofstream record;
  const auto check_record = [&] {
    if (!record) throw std::runtime_error(arguments.logits.string() + " cannot be written");
  };
  // A GPU loads each kernel when it first runs, which is not to be timed.
  generator.generate(arguments.prompt, std::min<std::size_t>(arguments.count, 2), record);
  if (!arguments.logits.empty()) record.open(arguments.logits, std::ios::binary);
  check_record();

  const Kokkos::Timer timer;
  const std::vector<int> ids = generator.generate(arguments.prompt, arguments.count, record);
  const double rate = static_cast<double>(arguments.count) / timer.seconds();
  record.flush();
  check_record();
  report(ids, vocabulary, rate);
}

/// Returns the program's exit status.
template <class Model, class Config>
int run(std::string_view name, int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    continue_prompt<Model, Config>(parse_arguments(argc, argv));
    return EXIT_SUCCESS;
  } catch (const Misuse& misuse) {
    std::cerr << name << ": " << misuse.what() << "\nusage: " << name << ' ' << usage << '\n';
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
  }
  return EXIT_FAILURE;
}

}  // namespace examples
