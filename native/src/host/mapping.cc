#include "host/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <mutex>
#include <set>

namespace memlane {
namespace {

std::mutex leaked_mutex;
// Never destroyed, since other threads may release mappings while the process exits.
auto& leaked_starts = *new std::set<const void*>;

bool IsLeaked(const void* start) {
  std::lock_guard lock(leaked_mutex);
  return leaked_starts.count(start) > 0;
}

}  // namespace

void LeakHostMapping(const void* start) {
  std::lock_guard lock(leaked_mutex);
  leaked_starts.insert(start);
}

std::shared_ptr<MemoryFd> ReserveSharedMemory(size_t size, const std::string& name) {
  // `ulimit -f` applies to a memfd, and the kernel sends SIGXFSZ to a process that exceeds it.
  rlimit limit{};
  CheckSystem("getrlimit", getrlimit(RLIMIT_FSIZE, &limit));
  if (size > limit.rlim_cur) throw SystemFailure("ftruncate", EFBIG);

  Fd file(CheckSystem("memfd_create", memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING)));
  CheckSystem("ftruncate", ftruncate(file.get(), size));
  CheckSystem("fcntl", fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
  return std::make_shared<MemoryFd>(std::move(file));
}

void CommitSharedMemory(const MemoryFd& file, size_t offset, size_t size) {
  // Allocate in steps. A signal rolls back a whole fallocate, so a large one would never complete
  // under a profiler's signals.
  constexpr size_t kStep = 2 << 20;
  for (size_t done = 0; done < size;) {
    const size_t step = std::min(kStep, size - done);
    if (fallocate(file.get(), 0, offset + done, step) == 0) {
      done += step;
    } else if (errno != EINTR) {
      throw SystemFailure("fallocate");
    }
  }
}

std::shared_ptr<MemoryFd> CreateSharedMemory(size_t size, const std::string& name) {
  auto file = ReserveSharedMemory(size, name);
  CommitSharedMemory(*file, 0, size);
  return file;
}

// The mapped address range. The HostMapping and its ArrayBuffers each hold a reference to it.
class HostMapping::Pages : public Resource {
 public:
  Pages(size_t size, int protection, int flags, int fd)
      : start(mmap(nullptr, size, protection, flags, fd, 0)), size_(size) {
    if (start == MAP_FAILED) throw SystemFailure("mmap");
  }
  ~Pages() override {
    if (!IsLeaked(start)) munmap(start, size_);
  }

  void* const start;

 private:
  const size_t size_;
};

// Touching a page past the end of a file raises SIGBUS, so the file must be unable to shrink.
static void CheckSealedSize(const MemoryFd& file, size_t size) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  CheckSystem("fstat", fstat(file.get(), &status));
  if (seals == -1 || !(seals & F_SEAL_SHRINK) || static_cast<size_t>(status.st_size) < size) {
    throw BadArgument("the fd is not a sealed memfd of at least that size");
  }
}

HostMapping::HostMapping(const MemoryFd* file, size_t size, Mode mode) : size_(size), mode_(mode) {
  const int protection = mode == Mode::kRead ? PROT_READ : PROT_READ | PROT_WRITE;
  if (file) CheckSealedSize(*file, size);
  if (file && mode == Mode::kCopyOnWrite) {
    // After mlockall(MCL_FUTURE), mapping these pages writable would copy them all at once, and
    // they would no longer show the owner's writes. So unlock them before making them writable.
    pages_ = std::make_shared<Pages>(size, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, file->get());
    syscall(SYS_munlock, pages_->start, size);  // Sanitizers replace munlock with a no-op.
    CheckSystem("mprotect", mprotect(pages_->start, size, protection));
  } else if (file) {
    pages_ = std::make_shared<Pages>(size, protection, MAP_SHARED, file->get());
  } else {
    pages_ = std::make_shared<Pages>(size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  }
  address_ = ToAddress(pages_->start);
  madvise(pages_->start, size, MADV_HUGEPAGE);
  // child_process forks. Inheriting these pages would slow the fork, and keep them allocated.
  madvise(pages_->start, size, MADV_DONTFORK);
}

HostMapping::~HostMapping() {
  // Node's thread pool may still be reading a view that it took before the buffer was detached.
  if (pages_.use_count() > 1 && !IsLeaked(pages_->start)) {
    mmap(pages_->start, size_, PROT_READ | PROT_WRITE,
         MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
}

ExternalBuffer HostMapping::Buffer(size_t offset, size_t size, bool allow_read_only) {
  if (mode_ == Mode::kRead && !allow_read_only)
    throw BadArgument("a read-only mapping cannot be an ArrayBuffer");
  if (offset > size_ || size > size_ - offset)
    throw BadArgument("the range extends past the end of the mapping");
  return {pages_, ToPointer(address_ + offset), size};
}

}  // namespace memlane
