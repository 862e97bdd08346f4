#include "machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "results.h"

namespace stand_in {
namespace {

bool is_number(const std::string& text) {
  return !text.empty() && text.size() < 19 && text.find_first_not_of("0123456789") == text.npos;
}

uint64_t number_from(const char* variable, uint64_t fallback, uint64_t max) {
  const char* text = getenv(variable);
  if (!text || !*text) return fallback;
  if (is_number(text) && std::stoull(text) <= max) return std::stoull(text);
  fprintf(stderr, "stand-in: %s must be a whole number from 0 to %lu\n", variable, max);
  abort();
}

uint64_t fnv_hash(const char* text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; text && *text; ++text) hash = (hash ^ static_cast<unsigned char>(*text)) * 0x100000001b3;
  return hash;
}

std::string uuid_text(int gpu) {
  const Uuid uuid = uuid_of(gpu);
  std::string text = "GPU-";
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[uuid.bytes[i] >> 4];
    text += "0123456789abcdef"[uuid.bytes[i] & 15];
  }
  return text;
}

// The GPU named by an index, or by a prefix that fits one UUID alone.
int gpu_named(const std::string& word, int gpu_count) {
  if (is_number(word)) return std::stoll(word) < gpu_count ? std::stoi(word) : kNoGpu;
  if (word.rfind("GPU-", 0) != 0) return kNoGpu;
  int found = kNoGpu;
  for (int gpu = 0; gpu < gpu_count; ++gpu) {
    if (uuid_text(gpu).rfind(word, 0) != 0) continue;
    if (found != kNoGpu) return kNoGpu;
    found = gpu;
  }
  return found;
}

// The list ends at its first bad entry, and a repeated entry hides all GPUs.
std::vector<int> visible_gpus(int gpu_count) {
  std::vector<int> gpus;
  const char* variable = getenv("CUDA_VISIBLE_DEVICES");
  if (!variable) {
    for (int gpu = 0; gpu < gpu_count; ++gpu) gpus.push_back(gpu);
    return gpus;
  }
  std::string list = variable;
  list.erase(std::remove(list.begin(), list.end(), ' '), list.end());
  for (size_t start = 0, end; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    const int gpu = gpu_named(list.substr(start, end - start), gpu_count);
    if (gpu == kNoGpu) break;
    if (std::count(gpus.begin(), gpus.end(), gpu)) return {};
    gpus.push_back(gpu);
  }
  return gpus;
}

Machine read_machine() {
  std::random_device random;
  Machine created;
  created.id = fnv_hash(getenv("STAND_IN_MACHINE"));
  created.process = uint64_t{random()} << 32 | random();
  created.gpu_count = number_from("STAND_IN_GPUS", 4, kMaxGpus);
  created.gpu_bytes = number_from("STAND_IN_GPU_BYTES", uint64_t{8} << 30, uint64_t{128} << 30);
  created.has_fabric = number_from("STAND_IN_FABRIC", 0, 1);
  created.has_peer_atomics = number_from("STAND_IN_PEER_ATOMICS", 1, 1);
  created.has_host_pointers = number_from("STAND_IN_HOST_POINTERS", 1, 1);
  created.driver_version = number_from("STAND_IN_DRIVER_VERSION", 13000, 99999);
  created.has_vmm = number_from("STAND_IN_VMM", 1, 1);
  created.has_fd_export = created.has_vmm && number_from("STAND_IN_FD_EXPORT", 1, 1);
  created.has_read_only_register = number_from("STAND_IN_READ_ONLY_REGISTER", 1, 1);
  created.gpus_per_card = std::max<int>(number_from("STAND_IN_MIG", 0, 7), 1);
  created.visible = visible_gpus(created.gpu_count);
  return created;
}

}  // namespace

const Machine& machine() {
  static const Machine& instance = *new Machine(read_machine());
  return instance;
}

int device_count() { return machine().visible.size(); }

int gpu_of(Device device) {
  require(device >= 0 && device < device_count(), kInvalidDevice);
  return machine().visible[device];
}

Device device_of(int gpu) {
  for (Device device = 0; device < device_count(); ++device) {
    if (machine().visible[device] == gpu) return device;
  }
  return -1;
}

Uuid uuid_of(int gpu) {
  Uuid uuid{
      {0, 0x5a, 0xd1, 0x7e, 0x00, 0xff, 0x4c, 0x0d, 0x9b, 0x21, 0x80, 0x3f, 0x6e, 0x04, 0xc8}};
  uuid.bytes[0] = 0xa0 + gpu;
  uuid.bytes[15] = gpu;
  return uuid;
}

}  // namespace stand_in
