#include "backends/openmp/fork.hpp"

#include <condition_variable>
#include <exception>
#include <fstream>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>

#include <Kokkos_Core.hpp>
#include <pthread.h>
#include <unistd.h>

namespace quern::detail::openmp {
namespace {

/// A thread that makes another's calls, and so gets a new team for them.
class StandIn {
 public:
  /// It is never destroyed.
  StandIn() { std::thread(&StandIn::serve, this).detach(); }

  void call(const Callback<>& function) {
    std::unique_lock lock(mutex_);
    pending_ = &function;
    changed_.notify_one();
    changed_.wait(lock, [&] { return pending_ == nullptr; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return pending_ != nullptr; });
      try {
        (*pending_)();
      } catch (...) {
        failure_ = std::current_exception();
      }
      pending_ = nullptr;
      changed_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  const Callback<>* pending_ = nullptr;
  std::exception_ptr failure_;
};

bool is_forked = false;
StandIn* stand_in = nullptr;  ///< for the thread that survived

#ifdef __linux__
/// Asks the kernel, as the library may have been loaded after the fork.
bool was_forked_without_exec() {
  constexpr unsigned long fork_no_exec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));  // after the program's name
  std::string skipped;
  for (int field = 0; field < 6; ++field) fields >> skipped;
  unsigned long flags = 0;
  fields >> flags;
  return (flags & fork_no_exec) != 0;
}

bool has_survived_fork() { return is_forked && gettid() == getpid(); }
#else
// Elsewhere OpenMP is LLVM's, which starts afresh in a child.
bool was_forked_without_exec() { return false; }
bool has_survived_fork() { return false; }
#endif

template <class Internal>
void unlock_instances() {
  std::construct_at(&Internal::all_instances_mutex);
  for (Internal* instance : Internal::all_instances) std::construct_at(&instance->m_instance_mutex);
}

void start_child() {
  is_forked = true;
  stand_in = nullptr;
#ifdef KOKKOS_ENABLE_OPENMP
  unlock_instances<Kokkos::Impl::OpenMPInternal>();
#endif
#ifdef KOKKOS_ENABLE_SERIAL
  unlock_instances<Kokkos::Impl::SerialInternal>();
#endif
}

}  // namespace

bool watch_forks() noexcept {
  is_forked = was_forked_without_exec();
  return pthread_atfork(nullptr, nullptr, start_child) == 0;
}

void with_live_team(Callback<> region) {
  if (!has_survived_fork()) return region();
  if (stand_in == nullptr) stand_in = new StandIn;
  stand_in->call(region);
}

}  // namespace quern::detail::openmp
