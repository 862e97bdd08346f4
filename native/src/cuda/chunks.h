#pragma once

#include <deque>

#include "cuda/memory.h"
#include "keys/batches.h"
#include "keys/wire.h"

namespace memlane::cuda {

// Retains adjacent VMM allocations, and exports them in the batches of docs/wire-format.md.
class Chunks : public Batches {
 public:
  Chunks(ContextPtr context, cu::Address address, const std::vector<uint64_t>& sizes, bool fabric)
      : context_(std::move(context)), fabric_(fabric) {
    const auto scope = context_->Enter();
    for (const uint64_t size : sizes) {
      chunks_.emplace_back(address, size);
      address += size;
    }
  }

  size_t count() const override { return (chunks_.size() + wire::kMaxFds - 1) / wire::kMaxFds; }

  Socket::Message Export(size_t index) const override {
    const auto scope = context_->Enter();
    Socket::Message batch;
    const auto append = [&](const auto& field) {
      const auto* const start = reinterpret_cast<const uint8_t*>(&field);
      std::copy_n(start, sizeof field, std::back_inserter(batch.bytes));
    };
    const size_t end = std::min(chunks_.size(), (index + 1) * wire::kMaxFds);
    for (size_t i = index * wire::kMaxFds; i < end; ++i) {
      append(chunks_[i].size);
      if (fabric_) {
        append(chunks_[i].memory.ExportFabricHandle());
      } else {
        batch.fds.push_back(chunks_[i].memory.ExportFd());
      }
    }
    return batch;
  }

 private:
  struct Chunk {
    Chunk(cu::Address address, uint64_t size)
        : memory(PhysicalMemory::Retain(address)), size(size) {}

    const PhysicalMemory memory;
    const uint64_t size;
  };

  const ContextPtr context_;
  const bool fabric_;
  std::deque<Chunk> chunks_;
};

}  // namespace memlane::cuda
