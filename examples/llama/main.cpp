#include "common/program.hpp"
#include "llama/model.hpp"

int main(int argc, char** argv) {
  using namespace examples::llama;
  return examples::run<Model, Config>("quern_llama", argc, argv);
}
