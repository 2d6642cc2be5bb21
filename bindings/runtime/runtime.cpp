#include "bindings/runtime/runtime.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include <Kokkos_Core.hpp>
#include <pthread.h>

#include <quern/detail/execution.hpp>
#include <quern/workspace.hpp>

#include "backends/gpu_runtime.hpp"
#include "bindings/runtime/host_instances.hpp"

#ifdef QUERN_GPU
#include "bindings/runtime/streams.hpp"
#endif

namespace quern::bindings {
namespace {

struct Lifetime {
  std::mutex setting_up;  ///< Kokkos, or an instance
  std::atomic<bool> started = false;
  std::shared_mutex in_use;
  HostInstances host_instances;
  int most_threads = 1;
  bool ours = false;
  bool forked = false;  ///< this process is a copy of the one that started Kokkos
};

/// Never destroyed: a daemon thread may still call while the process exits.
Lifetime& lifetime() {
  static auto& kept = *new Lifetime;
  return kept;
}

/// A fork waits for what it must not copy half done. It does not wait for calls.
void before_fork() {
  lifetime().setting_up.lock();
  lifetime().host_instances.mutex.lock();
}

void after_fork() {
  lifetime().host_instances.mutex.unlock();
  lifetime().setting_up.unlock();
}

void after_fork_in_child() {
  after_fork();
  std::construct_at(&lifetime().in_use);  // the calls that held it are gone
  lifetime().forked = lifetime().started;
}

[[maybe_unused]] const int watches_forks =
    pthread_atfork(before_fork, after_fork, after_fork_in_child);

#ifdef KOKKOS_ENABLE_OPENMP

bool is_in_parallel_region() { return omp_get_level() > 0; }

/// On one thread. Each call brings its own number, and a team that starts here could exceed a
/// limit, lack memory, or be one that a fork has left dead.
void initialise(Kokkos::InitializationSettings settings) {
  struct KeptLimit {
    ~KeptLimit() { omp_set_num_threads(threads); }
    int threads = omp_get_max_threads();
  } const kept;
  omp_set_num_threads(1);
  Kokkos::initialize(settings.set_num_threads(1));
}

/// What Kokkos was told: by the program, if that started it, and else by the environment.
int kokkos_thread_limit() {
  if (!lifetime().ours) return Kokkos::OpenMP().concurrency();
  constexpr int most = Kokkos::Impl::OpenMPTraits::MAX_THREAD_COUNT;
  const char* const limit = std::getenv("KOKKOS_NUM_THREADS");
  return limit == nullptr ? most : std::min(std::stoi(limit), most);
}

#else

bool is_in_parallel_region() { return false; }
void initialise(const Kokkos::InitializationSettings& settings) { Kokkos::initialize(settings); }
int kokkos_thread_limit() { return Kokkos::DefaultHostExecutionSpace().concurrency(); }

#endif

/// Kokkos does not start, end or make an instance in a parallel region. A new thread is in none.
template <class Action>
auto outside_parallel_regions(const Action& action) {
  return is_in_parallel_region() ? std::async(std::launch::async, action).get() : action();
}

void start() {
  if (lifetime().started) return;
  Kokkos::InitializationSettings settings;
  settings.set_disable_warnings(true);
#ifdef QUERN_GPU
  settings.set_device_id(CurrentDevice::get());
#endif
  const std::scoped_lock lock(lifetime().setting_up);
  if (!Kokkos::is_initialized()) {
    outside_parallel_regions([&] { initialise(settings); });
    lifetime().ours = true;
  }
  if (!lifetime().started) lifetime().most_threads = kokkos_thread_limit();
  lifetime().started = true;
}

#ifdef QUERN_WITH_OPENMP

/// A forked process is mostly one worker of many, which would crowd each other out. So is a thread
/// of a parallel region.
int threads_for(const Place& place) {
  if (lifetime().forked || is_in_parallel_region()) return 1;
  return std::min(
      {place.most_threads, lifetime().most_threads, omp_get_max_threads(), omp_get_thread_limit()});
}

detail::AnyInstance new_host_instance(int threads) {
  const std::scoped_lock lock(lifetime().setting_up);
  return outside_parallel_regions([=] { return Kokkos::OpenMP(threads); });
}

#else

/// The other spaces keep the threads that they start with, and a forked process has none of those.
int threads_for(const Place& /*place*/) {
  const int threads = std::visit([](const auto& host) { return host.concurrency(); },
                                 detail::best_instance_for(Memory::host));
  if (!lifetime().forked || threads == 1) return threads;
  throw std::runtime_error("quern: this build's threads do not survive a fork; use 'spawn'");
}

detail::AnyInstance new_host_instance(int /*threads*/) {
  const std::scoped_lock lock(lifetime().setting_up);
  const auto another = [](const auto& host) -> detail::AnyInstance {
    return Kokkos::Experimental::partition_space(host, std::vector<int>{1})[0];
  };
  return std::visit(another, detail::best_instance_for(Memory::host));
}

#endif

template <class... Spaces>
struct Names {
  static std::vector<std::string> get() { return {Spaces::name()...}; }
};

}  // namespace

std::vector<std::string> space_names() { return WithSpaces<Names>::get(); }

void run_at([[maybe_unused]] const Place& place, const Work& work) {
  const std::shared_lock lock(lifetime().in_use);
  if (Kokkos::is_finalized()) throw std::runtime_error("quern: Kokkos has been finalised");
#ifdef QUERN_GPU
  if (!place.is_host()) {
    if (lifetime().forked)
      throw std::runtime_error("quern: a forked process has no GPU; use 'spawn'");
    std::optional<CurrentDevice> other;  // setting the current one too would show in a small call
    if (CurrentDevice::get() != place.device) other.emplace(place.device);
    const BorrowedInstance exec(place, start);
    work(detail::executor_of(exec.get()));
    if (place.wait) exec.get().fence("quern: result for a library without streams");
    return;
  }
#endif
  start();
  const HostInstances::Loan loan(lifetime().host_instances, threads_for(place), new_host_instance);
  work(detail::executor_of(loan.exec()));
  std::visit([](const auto& host) { host.fence("quern: result for the caller"); }, loan.exec());
}

bool is_beyond_gpu([[maybe_unused]] const void* address, [[maybe_unused]] int device) {
#ifdef QUERN_WITH_CUDA
  cudaPointerAttributes found{};
  detail::check_gpu(cudaPointerGetAttributes(&found, address));
  return address != nullptr && found.type == cudaMemoryTypeUnregistered &&
         detail::attribute_of(device, cudaDevAttrPageableMemoryAccess) == 0;
#else
  return false;
#endif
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
  if (lifetime().ours && Kokkos::is_initialized())
    outside_parallel_regions([] { Kokkos::finalize(); });
}

}  // namespace quern::bindings
