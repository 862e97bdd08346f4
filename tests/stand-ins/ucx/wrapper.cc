// A library that stands in front of the real libucp, and changes what $STAND_IN_UCX names.
#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

bool IsAskedFor(const char* behaviour) {
  const char* const asked = getenv("STAND_IN_UCX");
  return asked && std::strcmp(asked, behaviour) == 0;
}

// Has the kernel store the first byte back, which fails or copies the page as registering would.
bool TouchForWriting(void* buffer) {
  int ends[2];
  if (pipe(ends) == -1) abort();
  const bool was_written = write(ends[1], buffer, 1) == 1 && read(ends[0], buffer, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return was_written;
}

constexpr int8_t kIoError = -3, kNoElement = -12;

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" {

// "rdma": every send buffer is registered for writing.
void* ucp_am_send_nbx(void* ep, unsigned id, const void* header, size_t header_size, void* buffer,
                      size_t size, const void* param) {
  if (IsAskedFor("rdma") && size > 0 && !TouchForWriting(buffer))
    return reinterpret_cast<void*>(intptr_t{kIoError});
  return REAL(ucp_am_send_nbx)(ep, id, header, header_size, buffer, size, param);
}

// "hidden-ports": no listening socket can be told to be UCX's.
int8_t ucs_async_modify_handler(int fd, uint8_t events) {
  int listens = 0;
  socklen_t size = sizeof listens;
  getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
  if (listens && IsAskedFor("hidden-ports")) return kNoElement;
  return REAL(ucs_async_modify_handler)(fd, events);
}

// "neighbour": another library opens a listening socket and an epoll fd, as fds 900 and 901, while
// the worker is being created.
int8_t ucp_worker_create(void* context, const void* params, void* worker) {
  if (IsAskedFor("neighbour")) {
    const int listener = socket(AF_INET, SOCK_STREAM, 0), epoll = epoll_create1(0);
    const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    if (bind(listener, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == -1 ||
        listen(listener, 1) == -1 || dup2(listener, 900) == -1 || dup2(epoll, 901) == -1) {
      abort();
    }
    close(listener);
    close(epoll);
  }
  return REAL(ucp_worker_create)(context, params, worker);
}
}
