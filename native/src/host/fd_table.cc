#include "host/fd_table.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "core/failure.h"

namespace memlane {

FdTable::FdTable() : folder_(opendir("/proc/self/fd"), closedir) {
  if (!folder_) throw SystemFailure("opendir /proc/self/fd");
}

std::vector<int> FdTable::List() const {
  rewinddir(folder_.get());
  std::vector<int> fds;
  errno = 0;
  while (const dirent* entry = readdir(folder_.get())) {
    if (entry->d_name[0] != '.') fds.push_back(atoi(entry->d_name));
    errno = 0;
  }
  if (errno) throw SystemFailure("readdir /proc/self/fd");
  return fds;
}

void CheckFreeFds(const char* purpose, size_t wanted) {
  rlimit limit;
  CheckSystem("getrlimit", getrlimit(RLIMIT_NOFILE, &limit));
  for (int fd = std::min<rlim_t>(limit.rlim_cur, INT32_MAX); wanted && fd-- > 0;) {
    wanted -= fcntl(fd, F_GETFD) == -1;
  }
  if (wanted) throw SystemFailure(purpose, EMFILE);
}

std::vector<int> FdsWatchedBy(int fd) {
  const std::string path = "/proc/self/fdinfo/" + std::to_string(fd);
  const std::unique_ptr<FILE, int (*)(FILE*)> info(fopen(path.c_str(), "re"), fclose);
  std::vector<int> fds;
  for (char line[256]; info && fgets(line, sizeof line, info.get());) {
    if (int watched; sscanf(line, "tfd: %d", &watched) == 1) fds.push_back(watched);
  }
  return fds;
}

void SetCloseOnExecTree(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  for (const int watched : FdsWatchedBy(fd)) SetCloseOnExecTree(watched);
}

}  // namespace memlane
