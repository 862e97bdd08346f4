// The baseline: the speed of the CUDA driver and of memcpy between two processes, without memlane.
//
//   driver host BYTES           memcpy into memory that another process shares
//   driver gpu BYTES...         cuMemcpyAsync into another process's allocation, and a stream sync;
//                               then the largest size over PCIe, with pageable and pinned memory
//
// Once the bytes are verified, it prints a name and the median seconds on each line.
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <functional>
#include <random>
#include <sstream>
#include <vector>

#include "core/clock.h"
#include "core/library.h"
#include "cuda/api.h"

using namespace memlane;
using namespace memlane::cu;

namespace {

using Bytes = std::vector<char>;

Bytes RandomBytes(size_t size) {
  Bytes bytes(size);
  std::mt19937_64 random(1);
  for (size_t at = 0; at < size; at += 8) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min<size_t>(8, size - at));
  }
  return bytes;
}

std::ostringstream results;

void Report(const std::string& name, const std::function<void()>& action) {
  std::vector<double> samples;
  for (const size_t min_calls : {1, 5}) {  // A warm-up, then the measurement.
    samples.clear();
    const auto end = Clock::now() + std::chrono::milliseconds(75);
    while (samples.size() < min_calls || Clock::now() < end) {
      const auto start = Clock::now();
      action();
      samples.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
  }
  std::sort(samples.begin(), samples.end());
  results << name << ' ' << samples[samples.size() / 2] << '\n';
}

void Expect(bool condition, const char* problem) {
  if (!condition) throw Failure{"system", "", problem};
}

// Runs `owner` in a child and `writer` here, connected by a socket. The owner checks the bytes.
void InTwoProcesses(const std::function<bool(int)>& owner, const std::function<void(int)>& writer) {
  int ends[2];
  CheckSystem("socketpair", socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
  const pid_t child = CheckSystem("fork", fork());
  close(ends[child == 0]);
  if (child == 0) _exit(owner(ends[0]) ? 0 : 1);
  writer(ends[1]);
  close(ends[1]);
  int status;
  Expect(waitpid(child, &status, 0) == child && status == 0, "the bytes did not arrive intact");
}

void AwaitWriter(int socket) {
  char ignored;
  Expect(read(socket, &ignored, 1) == 0, "the writer failed");
}

void* SharedPages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Expect(pages != MAP_FAILED, "mmap failed");
  return pages;
}

void MeasureHost(size_t size) {
  const Bytes data = RandomBytes(size);
  void* const target = SharedPages(size);
  InTwoProcesses(
      [&](int socket) {
        AwaitWriter(socket);
        return std::memcmp(target, data.data(), size) == 0;
      },
      [&](int) { Report("memcpy", [&] { std::memcpy(target, data.data(), size); }); });
}

// The addon's own table is not used, because it needs Node's headers.
struct Driver : Library {
  Driver() : Library("libcuda.so.1") {}
#define FUNCTION(name, suffix, parameters) Result(*name) parameters = Require(#name #suffix);
  MEMLANE_CUDA_FUNCTIONS(FUNCTION)
  FUNCTION(cuMemHostAlloc, , (void**, size_t, unsigned))
};

const Driver& GetDriver() {
  static const Driver driver;
  return driver;
}

#define CU(name, ...) Expect(GetDriver().name(__VA_ARGS__) == 0, #name " failed")

Address ToAddress(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

struct Gpu {
  explicit Gpu(size_t size) {
    Context context;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxPushCurrent, context);
    CU(cuStreamCreate, &stream, kStreamNonBlocking);
    CU(cuMemAlloc, &memory, size);
  }

  void Copy(Address from, Address to, size_t size) const {
    CU(cuMemcpyAsync, to, from, size, stream);
    CU(cuStreamSynchronize, stream);
  }

  Stream stream;
  Address memory;
};

void MeasurePcie(const Gpu& gpu, Address remote, const Bytes& data) {
  const size_t size = data.size();
  Bytes pageable(size);
  void* pinned;
  CU(cuMemHostAlloc, &pinned, size, 0);

  for (void* host : {static_cast<void*>(pageable.data()), pinned}) {
    const std::string kind = host == pinned ? "pinned" : "pageable";
    Report("download/" + kind, [&] { gpu.Copy(remote, ToAddress(host), size); });
    Expect(std::memcmp(host, data.data(), size) == 0, "the bytes did not come back intact");
    Report("upload/" + kind, [&] { gpu.Copy(ToAddress(host), remote, size); });
  }
}

void MeasureGpu(const std::vector<size_t>& sizes) {
  const size_t max_size = sizes.back();
  const Bytes data = RandomBytes(max_size);
  InTwoProcesses(
      [&](int socket) {
        const Gpu gpu(max_size);
        OpaqueHandle handle;
        CU(cuIpcGetMemHandle, &handle, gpu.memory);
        CheckSystem("write", write(socket, &handle, sizeof handle));
        AwaitWriter(socket);
        Bytes arrived(max_size);
        gpu.Copy(gpu.memory, ToAddress(arrived.data()), max_size);
        return arrived == data;
      },
      [&](int socket) {
        const Gpu gpu(max_size);
        gpu.Copy(ToAddress(data.data()), gpu.memory, max_size);
        OpaqueHandle handle;
        Expect(read(socket, &handle, sizeof handle) == sizeof handle, "the owner failed");
        Address remote;
        CU(cuIpcOpenMemHandle, &remote, handle, kIpcLazyPeerAccess);
        for (const size_t size : sizes) {
          Report("copy/" + std::to_string(size), [&] { gpu.Copy(gpu.memory, remote, size); });
        }
        MeasurePcie(gpu, remote, data);
        CU(cuIpcCloseMemHandle, remote);
      });
}

}  // namespace

int main(int argc, char** argv) try {
  Expect(argc > 2, "usage: driver host BYTES | driver gpu BYTES...");
  std::vector<size_t> sizes;
  for (int i = 2; i < argc; ++i) sizes.push_back(std::stoull(argv[i]));
  std::sort(sizes.begin(), sizes.end());
  std::strcmp(argv[1], "host") == 0 ? MeasureHost(sizes.back()) : MeasureGpu(sizes);
  std::fputs(results.str().c_str(), stdout);
} catch (const Failure& failure) {
  std::fprintf(stderr, "%s\n", failure.message.c_str());
  return 1;
}
