#pragma once

#include <cstring>

#include "core/memory_accessor.h"
#include "host/counter.h"

namespace memlane {

class HostAccessor : public MemoryAccessor {
 public:
  explicit HostAccessor(bool is_read_only = false) : is_read_only_(is_read_only) {}

  bool is_host() const override { return true; }
  bool allows_zero_copy() const override { return !is_read_only_; }

  void Gather(const Ranges& ranges, uint8_t* buffer, bool) override {
    for (const auto [address, size] : ranges) {
      std::memcpy(buffer, ToPointer(address), size);
      buffer += size;
    }
  }

  void Scatter(const uint8_t* buffer, const Ranges& ranges, bool) override {
    for (const auto [address, size] : ranges) {
      std::memcpy(ToPointer(address), buffer, size);
      buffer += size;
    }
  }

  uint64_t LoadCounter(uint64_t address) override { return HostCounter(address).Load(); }
  void AddToCounter(uint64_t address, uint64_t amount) override {
    HostCounter(address).Add(amount);
  }

 private:
  const bool is_read_only_;
};

}  // namespace memlane
