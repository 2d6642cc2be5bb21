// quern-model: what is in an ONNX file, and how it would run.
#include <charconv>
#include <iostream>
#include <span>

#include <Kokkos_Core.hpp>

#include <quern/detail/execution.hpp>

#include "core/model/command/report.hpp"

namespace quern::detail::model {
namespace {

constexpr std::string_view usage = R"(usage: quern-model FILE [OPTION]...

Prints an ONNX model's inputs and outputs, what is unsupported, its fused plan and its memory.

  --time               run it on made-up inputs, and show where the time goes
  --extent [NAME=]N    the size of an extent that the file leaves open, or of all others (16)
  --type TYPE          compute in double, float, float16 or bfloat16
  --of OUTPUT          with --wrt: plan this gradient too; both may be repeated
  --wrt INPUT
  --host               use the host, although there is a GPU
)";

struct Request {
  explicit Request(std::span<char*> arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view word = arguments[i];
      if (word == "--time") {
        is_timed = true;
      } else if (word == "--host") {
        memory = Memory::host;
      } else if (word.starts_with('-')) {
        require(word == "--extent" || word == "--type" || word == "--of" || word == "--wrt",
                "there is no option ", Quoted{word});
        require(++i < arguments.size(), word, " needs a value");
        set(word, arguments[i]);
      } else {
        require(file.empty(), "it takes one file");
        file = word;
      }
    }
    require(!file.empty(), "it needs a file");
    require(gradient.of.empty() == gradient.wrt.empty(), "a gradient needs both --of and --wrt");
  }

  void set(std::string_view option, std::string_view value) {
    if (option == "--of") gradient.of.emplace_back(value);
    if (option == "--wrt") gradient.wrt.emplace_back(value);
    if (option == "--type") {
      using enum ElementType;
      value = value == "float64" ? "double" : value == "float32" ? "float" : value;
      options.type.reset();
      for (const ElementType type :
           {float64, float32, ElementType::float16, ElementType::bfloat16}) {
        if (name_of(type) == value) options.type = type;
      }
      require(options.type.has_value(), Quoted{value}, " is no floating type");
    }
    if (option == "--extent") {
      const std::size_t digits = value.rfind('=') + 1;
      Index& size =
          digits == 0 ? open.others : open.named[std::string(value.substr(0, digits - 1))];
      const auto [end, error] =
          std::from_chars(value.data() + digits, value.data() + value.size(), size);
      require(error == std::errc() && end == value.data() + value.size() && size >= 0,
              Quoted{value}, " is no extent");
    }
  }

  std::filesystem::path file;
  ModelOptions options;
  GradientOptions gradient;
  OpenExtents open;
  Memory memory = Memory::shared;
  bool is_timed = false;
};

/// Returns whether all of it is supported.
bool print_contents(const Request& request) {
  const onnx::Reading reading(onnx::contents_of(request.file), request.file,
                              {request.options.type});
  const onnx::Network& network = reading.network;
  print_ports(std::cout, "Inputs", network.inputs);
  print_ports(std::cout, "Outputs", network.outputs);
  if (!network.refusals.empty()) std::cout << "Unsupported\n";
  for (const std::string& refusal : network.refusals) std::cout << "  " << refusal << '\n';
  return network.refusals.empty();
}

int describe(const Request& request) {
  if (!within([&] { return print_contents(request); }, request.file)) return 1;
  const Kokkos::ScopeGuard kokkos(Kokkos::InitializationSettings().set_disable_warnings(true));
  const AnyInstance exec = best_instance_for(request.memory);
  const Executor executor = executor_of(exec);
  const auto network = Runner::load(executor, request.file, request.options);
  const auto model = request.gradient.of.empty() ? network : network->gradient(request.gradient);
  const Samples samples(executor, *network, *model, request.gradient.of, request.open);
  print_plan(std::cout, executor, *model, samples, request.is_timed);
  return 0;
}

}  // namespace
}  // namespace quern::detail::model

int main(int argc, char** argv) {
  using namespace quern::detail::model;
  const std::span arguments(argv + 1, argv + argc);
  if (std::ranges::any_of(arguments,
                          [](std::string_view word) { return word == "--help" || word == "-h"; })) {
    std::cout << usage;
    return 0;
  }
  std::optional<Request> request;
  try {
    return describe(request.emplace(arguments));
  } catch (const std::exception& error) {
    std::cerr << "quern-model: " << error.what() << '\n' << (request ? "" : usage);
    return request ? 1 : 2;
  }
}
