#include <cctype>
#include <cstring>
#include <iostream>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <Kokkos_Core.hpp>

#include "tests/harness/kokkos_space.hpp"

namespace quern::test {
namespace {

using DeviceMemory = Kokkos::DefaultExecutionSpace::memory_space;

constexpr std::align_val_t host_alignment{64};

std::optional<Instance>& default_instance() {
  static std::optional<Instance> chosen;
  return chosen;
}

template <class Space>
Instance instance_of(const Space& space) {
  return Instance(std::make_shared<const Instance::State>(Instance::State{space}));
}

template <class Space>
Space another(const Space& space) {
  return Kokkos::Experimental::partition_space(space, std::vector<int>{1})[0];
}

#ifdef QUERN_WITH_OPENMP
/// Without nested parallelism, a partition would be the default instance again.
Kokkos::OpenMP another(const Kokkos::OpenMP& space) { return Kokkos::OpenMP(space.concurrency()); }
#endif

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter));
  return text;
}

template <class... Spaces>
struct SpaceList {
  static std::string names() {
    std::string list;
    (list.append(" ").append(lower_case(Spaces::name())), ...);
    return list;
  }

  static std::optional<Instance> find(std::string_view name) {
    std::optional<Instance> found;
    (consider<Spaces>(name, found), ...);
    return found;
  }

  template <class Space>
  static void consider(std::string_view name, std::optional<Instance>& found) {
    if (!found && (name.empty() || name == lower_case(Space::name()))) found = instance_of(Space());
  }
};

/// By default Kokkos fences around every kernel that a tool watches, which would hide both the
/// library's own fences and its races.
void initialize_without_tool_fences() {
  namespace tools = Kokkos::Tools::Experimental;
  tools::set_request_tool_settings_callback([](std::uint32_t, tools::ToolSettings* settings) {
    settings->requires_global_fencing = false;
  });
  Kokkos::initialize(Kokkos::InitializationSettings().set_disable_warnings(true));
  tools::set_request_tool_settings_callback(nullptr);
}

template <class To, class From>
void deep_copy_bytes(void* to, const void* from, Index bytes) {
  Kokkos::deep_copy(Kokkos::View<char*, To>(static_cast<char*>(to), bytes),
                    Kokkos::View<const char*, From>(static_cast<const char*>(from), bytes));
}

}  // namespace

Instance::Instance(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Instance Instance::sibling() const {
  return std::visit([](const auto& space) { return instance_of(another(space)); }, state_->any);
}

detail::Executor Instance::executor() const { return detail::executor_of(state_->any); }

void Instance::fence() const {
  std::visit([](const auto& space) { space.fence(); }, state_->any);
}

std::uint32_t Instance::tools_id() const {
  return std::visit([](const auto& space) { return Kokkos::Tools::Experimental::device_id(space); },
                    state_->any);
}

SpaceUnderTest::SpaceUnderTest(std::string_view name) {
  using Built = WithSpaces<SpaceList>;
  initialize_without_tool_fences();
  default_instance() = Built::find(name);
  if (!default_instance()) {
    Kokkos::finalize();
    throw std::invalid_argument("--space must be none, or one of:" + Built::names());
  }
  with_space([](const auto& space) { std::cout << "Testing on " << space.name() << ".\n"; });
}

SpaceUnderTest::~SpaceUnderTest() {
  default_instance().reset();
  Kokkos::finalize();
}

bool kokkos_can_start() {
#if defined(KOKKOS_ENABLE_CUDA)
  int devices = 0;
  return cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0;
#elif defined(KOKKOS_ENABLE_HIP)
  int devices = 0;
  return hipGetDeviceCount(&devices) == hipSuccess && devices > 0;
#else
  return true;
#endif
}

const Instance& instance() {
  const std::optional<Instance>& chosen = default_instance();
  if (!chosen) throw std::logic_error("this test needs an execution space");
  return *chosen;
}

Allocation allocate(Memory memory, Index bytes) {
  if (memory == Memory::host) {
    return {static_cast<std::byte*>(::operator new(bytes, host_alignment)),
            [](std::byte* data) { ::operator delete(data, host_alignment); }};
  }
  return {static_cast<std::byte*>(Kokkos::kokkos_malloc<DeviceMemory>("test tensor", bytes)),
          [](std::byte* data) { Kokkos::kokkos_free<DeviceMemory>(data); }};
}

void copy_bytes(void* to, Memory to_memory, const void* from, Memory from_memory, Index bytes) {
  if (Kokkos::is_initialized()) Kokkos::fence();
  if (to_memory == Memory::host && from_memory == Memory::host) {
    std::memcpy(to, from, bytes);
  } else if (to_memory == Memory::host) {
    deep_copy_bytes<Kokkos::HostSpace, DeviceMemory>(to, from, bytes);
  } else if (from_memory == Memory::host) {
    deep_copy_bytes<DeviceMemory, Kokkos::HostSpace>(to, from, bytes);
  } else {
    deep_copy_bytes<DeviceMemory, DeviceMemory>(to, from, bytes);
  }
}

}  // namespace quern::test
