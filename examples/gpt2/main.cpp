#include "common/program.hpp"
#include "gpt2/model.hpp"

int main(int argc, char** argv) {
  using namespace examples::gpt2;
  return examples::run<Model, Config>("quern_gpt2", argc, argv);
}
