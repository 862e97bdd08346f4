// The headers of the active messages, as specified in docs/wire-format.md. They have no version
// field: the handshake settles the link's version.
#pragma once

#include <cstring>

#include "core/memory_accessor.h"
#include "core/value.h"

namespace memlane::ucx {

constexpr size_t kMaxDataBytes = MemoryAccessor::kBufferBytes;
constexpr size_t kMaxRanges = 512;

enum class Verb : uint16_t {
  kPut = 1,
  kGet = 2,
  kRead = 3,
  kAdd = 4,
  kWatch = 5,
  kCancel = 6,
  // From version 2.
  kOpen = 7,  // The key's secret follows. The reply's data is the key service's answer.
  kClose = 8,
};

constexpr uint16_t kNoKernels = 1;  // A flag: the owner must not launch a kernel for this request.

// The importer's message, followed by `count` ranges of the owner's memory. A counter request has
// one range, which holds the counter's offset and then the amount to add or the value to wait for.
struct Request {
  uint64_t id;
  Verb verb;
  uint16_t flags;
  uint32_t count;
  uint64_t key;  // The importer numbers its keys. The key that opened the link is 0.
};

// Version 1 has one key for each link, and no `key` field.
constexpr size_t RequestBytes(unsigned version) {
  return version == 1 ? offsetof(Request, key) : sizeof(Request);
}

enum class Outcome : uint64_t {
  kDone = 0,
  kOutOfRange = 1,
  kReadOnly = 2,
  kMalformed = 3,
  kFailed = 4,    // The owner's driver failed. The error text follows.
  kFarewell = 5,  // The owner is closing. Not a reply: `value` is the number of replies sent.
  // From version 2.
  kNoSuchKey = 6,    // The request's key has been released or closed.
  kKeyReleased = 7,  // Not a reply: the owner has released the memory of the key in `value`.
};

// The owner's message. Every request except kCancel and kClose gets exactly one.
struct Reply {
  uint64_t id;
  Outcome outcome;
  uint64_t value;
};

template <typename Head>
Bytes Encode(const Head& head, const void* tail = nullptr, size_t tail_size = 0) {
  Bytes bytes(sizeof head + tail_size);
  std::memcpy(bytes.data(), &head, sizeof head);
  if (tail_size) std::memcpy(bytes.data() + sizeof head, tail, tail_size);
  return bytes;
}

}  // namespace memlane::ucx
