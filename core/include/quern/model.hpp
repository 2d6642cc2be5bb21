// A trained network from an ONNX file, and its gradients. Link `quern::model`.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <quern/detail/execution.hpp>
#include <quern/model_ports.hpp>

namespace quern {
namespace detail::model {
class Runner;
}

/// Copies share all that it owns. Destroy them before `Kokkos::finalize`, as you would Views.
class Model {
 public:
  /// Puts the weights into the memory of `exec`, and waits for that.
  template <detail::Instance Exec>
  Model(const Exec& exec, const std::filesystem::path& file, const ModelOptions& options = {})
      : Model(load(detail::executor_of(exec), file, options)) {}

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  /// Those that `output` has in a run on these inputs. Unless it is a template, nvcc 13 garbles the
  /// braces of a call in a generic lambda.
  template <class = void>
  Dims extents_of(std::string_view output, ModelInputs inputs) const {
    return infer_extents(output, inputs);
  }

  /// A model with the same weights. It also takes `<prefix><name>` for each output in `of`, and
  /// also gives `<prefix><name>` for each input in `wrt`.
  Model gradient(const GradientOptions& options) const;

  /// Enqueues on `exec` the work that the listed outputs need. It takes every input.
  template <detail::Instance Exec>
  void run(const Exec& exec, ModelInputs inputs, ModelOutputs outputs) const {
    enqueue(detail::executor_of(exec), inputs, outputs);
  }

 private:
  using Shared = std::shared_ptr<const detail::model::Runner>;

  explicit Model(Shared runner) : runner_(std::move(runner)) {}

  static Shared load(const detail::Executor& executor, const std::filesystem::path& file,
                     const ModelOptions& options);
  Dims infer_extents(std::string_view output, ModelInputs inputs) const;
  void enqueue(const detail::Executor& executor, ModelInputs inputs, ModelOutputs outputs) const;

  Shared runner_;
};

}  // namespace quern
