#pragma once

#include <memory>
#include <string>

#include "core/value.h"
#include "host/descriptor.h"

namespace memlane {

// Creates a memfd with all pages committed and its size sealed, so that no access raises SIGBUS.
std::shared_ptr<MemoryFd> CreateSharedMemory(size_t size, const std::string& name);

// The two steps of CreateSharedMemory: a sealed memfd with no pages, and committing a range of it.
std::shared_ptr<MemoryFd> ReserveSharedMemory(size_t size, const std::string& name);
void CommitSharedMemory(const MemoryFd& file, size_t offset, size_t size);

// Stops the HostMapping that starts at this address from ever being unmapped.
void LeakHostMapping(const void* start);

class HostMapping : public Addressed {
 public:
  static constexpr const char* kName = "a host mapping";

  enum class Mode { kRead, kReadWrite, kCopyOnWrite };

  // Maps a sealed memfd, or private memory of this process if `file` is null.
  HostMapping(const MemoryFd* file, size_t size, Mode mode);

  // Releases the memory. If an ArrayBuffer still points to it, zero pages are mapped in its place.
  ~HostMapping() override;

  // Unmapping one page, such as a doorbell, takes less time than waking a thread.
  Release release() const override { return size_ <= 4096 ? Release::kQuick : Release::kSlow; }

  // A store through a buffer over a read-only mapping raises SIGSEGV.
  ExternalBuffer Buffer(size_t offset, size_t size, bool allow_read_only);

 private:
  class Pages;

  std::shared_ptr<Pages> pages_;
  const size_t size_;
  const Mode mode_;
};

}  // namespace memlane
