#pragma once

#include <unistd.h>

#include <utility>

#include "core/resource.h"

namespace memlane {

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int number = -1) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Fd() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

// An fd that refers to memory, as a JavaScript handle. Closing it frees the memory if nothing else
// refers to that, which can be slow.
class MemoryFd : public Resource {
 public:
  static constexpr const char* kName = "a memory fd";

  explicit MemoryFd(Fd fd) : fd_(std::move(fd)) {}

  int get() const { return fd_.get(); }

  // While this mapping of the memory exists, closing the fd frees nothing.
  void SetMapping(std::weak_ptr<Resource> mapping) { mapping_ = std::move(mapping); }
  Release release() const override { return mapping_.expired() ? Release::kSlow : Release::kQuick; }

 private:
  const Fd fd_;
  std::weak_ptr<Resource> mapping_;
};

}  // namespace memlane
