#pragma once

#include <sys/mman.h>

#include <string>

#include "core/failure.h"
#include "host/descriptor.h"

namespace memlane {

// Puts a name in /proc/PID/maps, by mapping an empty memfd. It holds no fd and no page.
class Marker : public Resource {
 public:
  explicit Marker(const std::string& name) {
    const Fd file(CheckSystem("memfd_create", memfd_create(name.c_str(), MFD_CLOEXEC)));
    start_ = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file.get(), 0);
    if (start_ == MAP_FAILED) throw SystemFailure("mmap");
  }
  ~Marker() override { munmap(start_, 1); }

  Release release() const override { return Release::kQuick; }

 private:
  void* start_;
};

}  // namespace memlane
