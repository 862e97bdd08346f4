#include "cuda/accessor.h"

#include <cstring>

#include "cuda/memory.h"

namespace memlane::cuda {
namespace {

// The parameters of the add_counters and copy_segments kernels, as in kernels/work.cuh.
struct Increment {
  uint64_t address, amount;
};
struct CounterAdd {
  uint64_t increments, count;
};

struct Segment {
  uint64_t source, target, length;
};
struct SegmentCopy {
  uint64_t segments, long_count, short_count;
};

constexpr unsigned kThreadsPerBlock = 256, kWarpsPerBlock = kThreadsPerBlock / 32;
// One warp copies each segment, so longer ranges are split.
constexpr uint64_t kMaxSegmentBytes = 4096;

// So that the kernel can use its widest loads.
size_t AlignStaged(size_t offset) { return (offset + 255) & ~size_t{255}; }

Range CheckStagingSize(Range staging) {
  if (staging.size < sizeof(Increment)) throw BadArgument("the staging buffer is too small");
  return staging;
}

}  // namespace

GpuAccessor::GpuAccessor(ContextPtr context, cu::Stream stream, Range staging,
                         std::shared_ptr<Kernel> add_counters, Batching batching)
    : context_(std::move(context)),
      stream_(stream),
      staging_(CheckStagingSize(staging)),
      staging_device_pointer_(DevicePointerOf(*context_, staging.address)),
      add_counters_(std::move(add_counters)),
      batching_(std::move(batching)) {}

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

// The staging buffer holds each part's bytes, and then the list of segments.
void GpuAccessor::CopyBatch(Direction direction, const std::vector<Part>& parts) {
  const bool is_gather = direction == Direction::kGather;
  std::vector<Segment> segments;
  Ranges staged_parts;
  size_t end = 0;
  for (const Part& part : parts) {
    staged_parts.push_back({staging_.address + end, SizeOf(part.ranges)});
    for (const auto [address, size] : part.ranges) {
      for (uint64_t done = 0; done < size; done += kMaxSegmentBytes) {
        const uint64_t staged = staging_device_pointer_ + end + done;
        const uint64_t length = std::min(size - done, kMaxSegmentBytes);
        segments.push_back(is_gather ? Segment{address + done, staged, length}
                                     : Segment{staged, address + done, length});
      }
      end += size;
    }
    end = AlignStaged(end);
  }
  if (segments.empty()) return;
  const size_t list_bytes = segments.size() * sizeof(Segment);
  if (end + list_bytes > staging_.size) throw BadArgument("the staging buffer is too small");

  std::lock_guard lock(mutex_);
  for (size_t i = 0; i < parts.size() && !is_gather; ++i)
    std::memcpy(ToPointer(staged_parts[i].address), parts[i].buffer, staged_parts[i].size);
  std::memcpy(ToPointer(staging_.address + end), segments.data(), list_bytes);
  SegmentCopy copy{staging_device_pointer_ + end, 0, segments.size()};
  const unsigned blocks = (segments.size() + kWarpsPerBlock - 1) / kWarpsPerBlock;
  RunAndSynchronize([&] {
    batching_.copy_segments->Launch(stream_, {blocks, 1, 1, kThreadsPerBlock, 1, 1, 0}, &copy,
                                    sizeof copy);
  });
  for (size_t i = 0; i < parts.size() && is_gather; ++i)
    std::memcpy(parts[i].buffer, ToPointer(staged_parts[i].address), staged_parts[i].size);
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
  RunAndSynchronize([&] {
    add_counters_->Launch(stream_, {1, 1, 1, kThreadsPerBlock, 1, 1, 0}, &add, sizeof add);
  });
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
