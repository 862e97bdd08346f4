#include "cuda/accessor.h"

#include <cstring>

#include "cuda/memory.h"
#include "cuda/stream.h"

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

// Splitting adds at most one segment for every kMaxSegmentBytes.
constexpr size_t kMaxSegments =
    MemoryAccessor::kMaxRangesPerCopy +
    MemoryAccessor::kMaxParts * MemoryAccessor::kBufferBytes / kMaxSegmentBytes;
static_assert(kMaxSegments * sizeof(Segment) <= MemoryAccessor::kBufferBytes);

constexpr size_t kSyncBytes = 2 * MemoryAccessor::kBufferBytes;

Range CheckStagingSize(Range staging, size_t min_bytes) {
  if (staging.size < min_bytes) throw BadArgument("the staging buffer is too small");
  return staging;
}

class StreamCopy : public MemoryAccessor::RunningCopy {
 public:
  StreamCopy(ContextPtr context, std::shared_ptr<uint8_t> list)
      : list_(std::move(list)), event_(std::move(context)) {}
  ~StreamCopy() override { event_.Drain(); }

  void Record(cu::Stream stream) { event_.Record(stream); }
  bool IsComplete() const override { return event_.IsComplete(); }

 private:
  const std::shared_ptr<uint8_t> list_;
  Event event_;
};

}  // namespace

GpuAccessor::GpuAccessor(ContextPtr context, cu::Stream stream, Range staging,
                         std::shared_ptr<Kernel> add_counters, Batching batching)
    : context_(std::move(context)),
      stream_(stream),
      staging_(CheckStagingSize(staging, batching.copy_segments ? kSyncBytes : sizeof(Increment))),
      staging_device_pointer_(DevicePointerOf(*context_, staging.address)),
      add_counters_(std::move(add_counters)),
      batching_(std::move(batching)) {
  for (size_t at = kSyncBytes; at + kBufferBytes <= staging_.size; at += kBufferBytes)
    free_buffers_.push_back(sync_buffer() + at);
}

void GpuAccessor::Gather(const Ranges& ranges, uint8_t* buffer, bool allows_kernels) {
  const size_t total = StagedSize(ranges);
  std::lock_guard lock(sync_mutex_);
  CopyAndSynchronize(Direction::kGather, {{sync_buffer(), ranges, allows_kernels}});
  std::memcpy(buffer, sync_buffer(), total);
}

void GpuAccessor::Scatter(const uint8_t* buffer, const Ranges& ranges, bool allows_kernels) {
  const size_t total = StagedSize(ranges);
  std::lock_guard lock(sync_mutex_);
  std::memcpy(sync_buffer(), buffer, total);
  CopyAndSynchronize(Direction::kScatter, {{sync_buffer(), ranges, allows_kernels}});
}

std::shared_ptr<uint8_t> GpuAccessor::TakeBuffer(const Ranges& ranges) {
  const bool is_quick =
      SizeOf(ranges) <= batching_.max_sync_bytes && ranges.size() <= batching_.max_memcpys;
  return is_quick ? nullptr : TakeFreeBuffer();
}

std::shared_ptr<uint8_t> GpuAccessor::TakeFreeBuffer() {
  std::unique_lock lock(free_buffers_mutex_);
  if (free_buffers_.empty()) return nullptr;
  uint8_t* const buffer = free_buffers_.back();
  free_buffers_.pop_back();
  lock.unlock();
  return {buffer, [self = shared_from_this()](uint8_t* used) {
            std::lock_guard lock(self->free_buffers_mutex_);
            self->free_buffers_.push_back(used);
          }};
}

std::unique_ptr<MemoryAccessor::RunningCopy> GpuAccessor::StartCopy(
    Direction direction, const std::vector<Part>& parts) {
  const std::shared_ptr<uint8_t> list = TakeFreeBuffer();
  if (!list) {
    std::lock_guard lock(sync_mutex_);
    CopyAndSynchronize(direction, parts);
    return nullptr;
  }
  auto copy = std::make_unique<StreamCopy>(context_, list);
  Run([&] {
    Enqueue(direction, parts, list.get());
    copy->Record(stream_);
  });
  return copy;
}

uint64_t GpuAccessor::LoadCounter(uint64_t address) {
  uint64_t value;
  Gather({{address, sizeof value}}, reinterpret_cast<uint8_t*>(&value), false);
  return value;
}

void GpuAccessor::AddToCounter(uint64_t address, uint64_t amount) {
  std::lock_guard lock(sync_mutex_);
  *ToPointer<Increment>(staging_.address) = {address, amount};
  CounterAdd add{staging_device_pointer_, 1};
  Run([&] {
    add_counters_->Launch(stream_, {1, 1, 1, kThreadsPerBlock, 1, 1, 0}, &add, sizeof add);
    MEMLANE_CU(cuStreamSynchronize, stream_);
  });
}

cu::Address GpuAccessor::DevicePointer(const uint8_t* staged) const {
  return staging_device_pointer_ + (staged - sync_buffer());
}

bool GpuAccessor::NeedsKernel(const Part& part) const {
  return part.allows_kernels && part.ranges.size() > batching_.max_memcpys;
}

size_t GpuAccessor::StagedSize(const Ranges& ranges) const {
  const size_t total = SizeOf(ranges);
  if (total > std::min(staging_.size, kBufferBytes))
    throw BadArgument("the staging buffer is too small");
  return total;
}

void GpuAccessor::Enqueue(Direction direction, const std::vector<Part>& parts,
                          uint8_t* list) const {
  const bool is_gather = direction == Direction::kGather;
  auto* const segments = reinterpret_cast<Segment*>(list);
  uint64_t count = 0;
  const auto copy_by_kernel = [&](uint64_t source, uint64_t target, uint64_t size) {
    for (uint64_t done = 0; done < size; done += kMaxSegmentBytes) {
      if (count == kMaxSegments) throw BadArgument("there are too many ranges");
      segments[count++] = {source + done, target + done, std::min(size - done, kMaxSegmentBytes)};
    }
  };
  for (const Part& part : parts) {
    const bool needs_kernel = NeedsKernel(part);
    uint64_t staged = needs_kernel ? DevicePointer(part.buffer) : ToAddress(part.buffer);
    for (const auto [address, size] : part.ranges) {
      const uint64_t source = is_gather ? address : staged, target = is_gather ? staged : address;
      if (needs_kernel) {
        copy_by_kernel(source, target, size);
      } else {
        MEMLANE_CU(cuMemcpyAsync, target, source, size, stream_);
      }
      staged += size;
    }
  }
  if (count == 0) return;
  SegmentCopy copy{DevicePointer(list), 0, count};
  const unsigned blocks = (count + kWarpsPerBlock - 1) / kWarpsPerBlock;
  batching_.copy_segments->Launch(stream_, {blocks, 1, 1, kThreadsPerBlock, 1, 1, 0}, &copy,
                                  sizeof copy);
}

void GpuAccessor::CopyAndSynchronize(Direction direction, const std::vector<Part>& parts) const {
  Run([&] {
    Enqueue(direction, parts, ToPointer<uint8_t>(staging_.address + kBufferBytes));
    MEMLANE_CU(cuStreamSynchronize, stream_);
  });
}

void GpuAccessor::Run(const std::function<void()>& enqueue) const {
  const auto scope = context_->Enter();
  try {
    enqueue();
  } catch (const Failure&) {
    cu::Driver()->cuStreamSynchronize(stream_);
    throw;
  }
}

}  // namespace memlane::cuda
