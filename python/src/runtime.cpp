#include "python/src/runtime.hpp"

#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <tuple>

#include <Kokkos_Core.hpp>
#include <pthread.h>

#include <quern/detail/execution.hpp>
#include <quern/workspace.hpp>

#include "backends/gpu_runtime.hpp"

#ifdef QUERN_GPU
#include "python/src/streams.hpp"
#endif

namespace quern::python {
namespace {

struct Lifetime {
  std::once_flag started;
  std::shared_mutex in_use;
  bool ours = false;
  bool forked = false;  ///< this process is a copy of the one that started Kokkos
};

/// Never destroyed: a daemon thread may still call while the process exits.
Lifetime& lifetime() {
  static auto& kept = *new Lifetime;
  return kept;
}

void initialise() {
  if (Kokkos::is_initialized() || Kokkos::is_finalized()) return;
  Kokkos::InitializationSettings settings;
  settings.set_disable_warnings(true);
#ifdef QUERN_GPU
  settings.set_device_id(CurrentDevice::get());
#endif
  Kokkos::initialize(settings);
  lifetime().ours = true;
  pthread_atfork(nullptr, nullptr, [] { lifetime().forked = true; });
}

void start() {
  std::call_once(lifetime().started, initialise);
  if (Kokkos::is_finalized()) throw std::runtime_error("quern: Kokkos has been finalised");
}

/// A forked process has none of its parent's threads, and would wait for them for good.
detail::AnyInstance host_instance() {
  detail::AnyInstance best = detail::best_instance_for(Memory::host);
  if (!lifetime().forked) return best;
#ifdef QUERN_WITH_OPENMP
  static const auto& one_thread = *new Kokkos::OpenMP(1);
  return one_thread;
#else
  if (std::visit([](const auto& host) { return host.concurrency(); }, best) == 1) return best;
  throw std::runtime_error("quern: this build's threads do not survive a fork; use 'spawn'");
#endif
}

template <class... Spaces>
struct Names {
  static std::vector<std::string> get() { return {Spaces::name()...}; }
};

}  // namespace

std::optional<dlpack::DeviceType> served_gpu() {
#if defined(QUERN_WITH_CUDA)
  return dlpack::DeviceType::cuda;
#elif defined(QUERN_WITH_HIP)
  return dlpack::DeviceType::rocm;
#else
  return std::nullopt;
#endif
}

std::vector<std::string> space_names() { return WithSpaces<Names>::get(); }

void run_at([[maybe_unused]] const Place& place, const Work& work) {
  const std::shared_lock lock(lifetime().in_use);
#ifdef QUERN_GPU
  if (!place.is_host()) {
    const CurrentDevice current(place.device);
    const BorrowedInstance exec(place, start);
    work(detail::executor_of(exec.get()));
    if (place.wait) exec.get().fence("quern: result for a library without streams");
    return;
  }
#endif
  start();
  const detail::AnyInstance exec = host_instance();
  work(detail::executor_of(exec));
  std::visit([](const auto& host) { host.fence("quern: result for Python"); }, exec);
}

void release_workspace_if_started() {
  const std::shared_lock lock(lifetime().in_use);
  if (!Kokkos::is_initialized()) return;
#ifdef QUERN_GPU
  if (lifetime().forked) return;  // it has no GPU to wait for
  const int device = CurrentDevice::get();
  release_workspace();
  detail::check_gpu(QUERN_GPU(SetDevice)(device));  // a fence visits every device
#else
  release_workspace();
#endif
}

void stop_runtime() {
  if (lifetime().forked) return;
  // Calls that come later wait for good, rather than use a finalised Kokkos.
  lifetime().in_use.lock();
  if (lifetime().ours && Kokkos::is_initialized()) Kokkos::finalize();
}

}  // namespace quern::python
