#pragma once

#include <fcntl.h>
#include <sys/file.h>

#include "core/failure.h"
#include "host/descriptor.h"

namespace memlane {

// An exclusive flock on a folder. Creating it fails with EAGAIN if the folder is locked already.
class FolderLock : public Resource {
 public:
  explicit FolderLock(const std::string& path)
      : folder_(CheckSystem("open", open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))) {
    CheckSystem("flock", flock(folder_.get(), LOCK_EX | LOCK_NB));
  }
  // Closing is not enough while a child, between fork and exec, has a copy of the fd.
  ~FolderLock() override { flock(folder_.get(), LOCK_UN); }

  Release release() const override { return Release::kQuick; }

 private:
  const Fd folder_;
};

}  // namespace memlane
