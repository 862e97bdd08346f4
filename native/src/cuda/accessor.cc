#include "cuda/accessor.h"

#include <cstring>

#include "cuda/memory.h"

namespace memlane::cuda {
namespace {

// The parameters of the add_counters kernel, as in kernels/work.cuh.
struct Increment {
  uint64_t address, amount;
};
struct CounterAdd {
  uint64_t increments, count;
};

Range CheckStagingSize(Range staging) {
  if (staging.size < sizeof(Increment)) throw BadArgument("the staging buffer is too small");
  return staging;
}

}  // namespace

GpuAccessor::GpuAccessor(ContextPtr context, cu::Stream stream, Range staging,
                         std::shared_ptr<Kernel> add_counters)
    : context_(std::move(context)),
      stream_(stream),
      staging_(CheckStagingSize(staging)),
      staging_device_pointer_(DevicePointerOf(*context_, staging.address)),
      add_counters_(std::move(add_counters)) {}

void GpuAccessor::Gather(const Ranges& ranges, uint8_t* buffer) {
  const size_t total = StagedSize(ranges);
  std::lock_guard lock(mutex_);
  RunAndSynchronize([&] {
    uint64_t staged = staging_.address;
    for (const auto [address, size] : ranges) {
      MEMLANE_CU(cuMemcpyAsync, staged, address, size, stream_);
      staged += size;
    }
  });
  std::memcpy(buffer, ToPointer(staging_.address), total);
}

void GpuAccessor::Scatter(const uint8_t* buffer, const Ranges& ranges) {
  const size_t total = StagedSize(ranges);
  std::lock_guard lock(mutex_);
  std::memcpy(ToPointer(staging_.address), buffer, total);
  RunAndSynchronize([&] {
    uint64_t staged = staging_.address;
    for (const auto [address, size] : ranges) {
      MEMLANE_CU(cuMemcpyAsync, address, staged, size, stream_);
      staged += size;
    }
  });
}

uint64_t GpuAccessor::LoadCounter(uint64_t address) {
  uint64_t value;
  Gather({{address, sizeof value}}, reinterpret_cast<uint8_t*>(&value));
  return value;
}

void GpuAccessor::AddToCounter(uint64_t address, uint64_t amount) {
  std::lock_guard lock(mutex_);
  *ToPointer<Increment>(staging_.address) = {address, amount};
  CounterAdd add{staging_device_pointer_, 1};
  RunAndSynchronize(
      [&] { add_counters_->Launch(stream_, {1, 1, 1, 256, 1, 1, 0}, &add, sizeof add); });
}

size_t GpuAccessor::StagedSize(const Ranges& ranges) const {
  const size_t total = SizeOf(ranges);
  if (total > staging_.size) throw BadArgument("the staging buffer is too small");
  return total;
}

void GpuAccessor::RunAndSynchronize(const std::function<void()>& enqueue) const {
  const auto scope = context_->Enter();
  try {
    enqueue();
    MEMLANE_CU(cuStreamSynchronize, stream_);
  } catch (const Failure&) {
    cu::Driver()->cuStreamSynchronize(stream_);
    throw;
  }
}

}  // namespace memlane::cuda
