// Queries on the file descriptors (fds) of this process.
#pragma once

#include <dirent.h>

#include <memory>
#include <vector>

namespace memlane {

// Lists the open fds. It holds one fd itself, so that listing works when there is none to spare.
class FdTable {
 public:
  FdTable();

  std::vector<int> List() const;

 private:
  const std::unique_ptr<DIR, int (*)(DIR*)> folder_;
};

// Throws EMFILE unless this many more fds can be opened.
void CheckFreeFds(const char* purpose, size_t wanted);

// Returns the fds that an epoll fd watches, and none for an fd of another kind.
std::vector<int> FdsWatchedBy(int fd);

// Sets FD_CLOEXEC on the fd and, if it is an epoll fd, on all that it watches, recursively.
void SetCloseOnExecTree(int fd);

}  // namespace memlane
