// The headers of the active messages, as specified in docs/wire-format.md. They have no version
// field: the version is that of the key service's messages that set up the link.
#pragma once

#include <cstring>

#include "core/memory_accessor.h"
#include "core/value.h"

namespace memlane::ucx {

constexpr size_t kMaxDataBytes = 256 << 10;
constexpr size_t kMaxRanges = 512;

enum class Verb : uint32_t { kPut = 1, kGet = 2, kRead = 3, kAdd = 4, kWatch = 5, kCancel = 6 };

// The importer's message, followed by `count` ranges of the owner's memory. A counter request has
// one range, which holds the counter's offset and then the amount to add or the value to wait for.
struct Request {
  uint64_t id;
  Verb verb;
  uint32_t count;
};

enum class Outcome : uint64_t {
  kDone = 0,
  kOutOfRange = 1,
  kReadOnly = 2,
  kMalformed = 3,
  kFailed = 4,    // The owner's driver failed. The error text follows.
  kFarewell = 5,  // The owner is closing. Not a reply: `value` is the number of replies sent.
};

// The owner's message. Every request except kCancel gets exactly one.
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
