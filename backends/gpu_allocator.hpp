// The workspace's memory on a GPU, where CUDA and HIP answer alike.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "backends/gpu_runtime.hpp"
#include "backends/portable/allocator.hpp"

namespace quern::detail {

class GpuAllocator final : public Allocator {
 public:
  explicit GpuAllocator(const GpuSpace& exec)
      : device_(device_of(exec)), stream_(stream_of(exec)) {}

  Queue queue() const override {
    // One handle stands for a stream in each thread. Those get odd numbers from 3, which no handle
    // is.
    static std::atomic<std::uintptr_t> threads = 0;
    thread_local const std::uintptr_t this_thread = 2 * ++threads + 1;
    const bool per_thread = stream_ == QUERN_GPU(StreamPerThread);
    return {GpuSpace::name(), device_,
            per_thread ? this_thread : reinterpret_cast<std::uintptr_t>(stream_)};
  }

  Block allocate(Index bytes) const override {
    const CurrentDevice current(device_);
    const RelaxedCapture relaxed;
    void* data = nullptr;
    const auto status = QUERN_GPU(Malloc)(&data, bytes);
    if (status == QUERN_GPU(ErrorMemoryAllocation)) {
      (void)QUERN_GPU(GetLastError)();  // or the next library to ask would take it for its own
      throw_out_of_memory(bytes);
    }
    check_gpu(status);
    Kokkos::Tools::allocateData(handle(), workspace_label, data, bytes);
    return {.data = data, .bytes = bytes, .device = device_, .free = free};
  }

  void retire(const Block& block) const override {
#ifdef QUERN_WITH_CUDA
    if (attribute_of(device_, cudaDevAttrMemoryPoolsSupported) != 0) {
      const CurrentDevice current(device_);
      const RelaxedCapture relaxed;
      Kokkos::Tools::deallocateData(handle(), workspace_label, block.data, block.bytes);
      return check_gpu(cudaFreeAsync(block.data, stream_));
    }
#endif
    free(block);
  }

  std::optional<std::uint64_t> capture() const override {
    const Capture now = capture_now();
    if (now.status == QUERN_GPU(StreamCaptureStatusNone)) return std::nullopt;
    if (now.graph == nullptr) check_gpu(QUERN_GPU(ErrorStreamCaptureInvalidated));
    return now.number;
  }

  void attach_to_graph(const std::shared_ptr<void>& token) const override {
    using Token = std::shared_ptr<void>;
    auto copy = std::make_unique<Token>(token);
    QUERN_GPU(UserObject_t) object{};
    check_gpu(QUERN_GPU(UserObjectCreate)(
        &object, copy.get(), [](void* held) { delete static_cast<Token*>(held); }, 1,
        QUERN_GPU(UserObjectNoDestructorSync)));
    (void)copy.release();  // NOLINT(bugprone-unused-return-value): the object has it
    const auto status = QUERN_GPU(GraphRetainUserObject)(capture_now().graph, object, 1,
                                                         QUERN_GPU(GraphUserObjectMove));
    if (status != QUERN_GPU(Success)) (void)QUERN_GPU(UserObjectRelease)(object, 1);
    check_gpu(status);
  }

 private:
  struct Capture {
    QUERN_GPU(StreamCaptureStatus) status{};
    unsigned long long number = 0;
    QUERN_GPU(Graph_t) graph = nullptr;
  };

  Capture capture_now() const {
    const CurrentDevice current(device_);
    Capture now;
#ifdef QUERN_WITH_CUDA
    check_gpu(cudaStreamGetCaptureInfo(stream_, &now.status, &now.number, &now.graph));
#else
    check_gpu(hipStreamGetCaptureInfo_v2(stream_, &now.status, &now.number, &now.graph));
#endif
    return now;
  }

  static Kokkos::Tools::SpaceHandle handle() {
    return Kokkos::Tools::make_space_handle(GpuSpace::memory_space::name());
  }

  static void free(const Block& block) {
    const CurrentDevice current(block.device);
    const RelaxedCapture relaxed;
    check_gpu(QUERN_GPU(DeviceSynchronize)());
    Kokkos::Tools::deallocateData(handle(), workspace_label, block.data, block.bytes);
    check_gpu(QUERN_GPU(Free)(block.data));
  }

  int device_;
  QUERN_GPU(Stream_t) stream_;
};

}  // namespace quern::detail
