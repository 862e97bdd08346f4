// Copies and memsets.
#include <cstring>

#include "arena.h"
#include "call.h"
#include "host_pages.h"
#include "machine.h"
#include "regions.h"
#include "streams.h"

namespace stand_in {
namespace {

// Checks one side of a copy, and returns whether it is pageable memory.
bool is_pageable(const StreamState& stream, Address address, size_t size, int rights) {
  const bool pageable = !region_at(address);
  require(pageable ? !touches_arena(address, size) && is_mapped(address, size)
                   : Engine(stream.context).reaches(address, size, rights, Route::kCopy));
  return pageable;
}

// Pageable memory is never touched after the call returns: a source is staged, and a target is
// waited for.
void copy(StreamState& stream, Address target, Address source, size_t size) {
  if (size == 0) return;
  const bool to_pageable = is_pageable(stream, target, size, kAccessReadWrite);
  const bool from_pageable = is_pageable(stream, source, size, kAccessRead);
  char* const to = reinterpret_cast<char*>(target);
  const char* const from = reinterpret_cast<const char*>(source);

  if (to_pageable && from_pageable) {
    stream.enqueue(nullptr).wait();
    memmove(to, from, size);
  } else if (to_pageable) {
    stream.enqueue([=](Engine& engine) { engine.read(to, source, size, Route::kCopy); }).wait();
  } else if (from_pageable) {
    stream.enqueue([=, staged = std::string(from, size)](Engine& engine) {
      size_t done = 0;
      engine.walk(target, size, kAccessReadWrite, Route::kCopy,
                  [&](char* bytes, size_t length) { done += staged.copy(bytes, length, done); });
    });
  } else {
    stream.enqueue(
        [=](Engine& engine) { engine.copy(target, source, size, Route::kCopy, memmove); });
  }
}

}  // namespace

extern "C" Result cuMemcpyAsync(Address target, Address source, size_t size, Stream stream) {
  return call(__func__, [&] { copy(*stream_for_work(stream), target, source, size); });
}

extern "C" Result cuMemcpyBatchAsync(Address* targets, Address* sources, size_t* sizes,
                                     size_t count, CopyAttributes* attributes, size_t* firsts,
                                     size_t attribute_count, size_t* failed, Stream handle) {
  return call(__func__, [&] {
    require(machine().driver_version >= 12080, kNotSupported);
    require(targets && sources && sizes && failed && count > 0);
    require(attribute_count == 1 && attributes && firsts && firsts[0] == 0);
    require(attributes->source_access_order == kSourceAccessInStreamOrder);
    require(reinterpret_cast<uintptr_t>(handle) > 1);  // Not the legacy default stream.
    const StreamPtr stream = stream_for_work(handle);
    std::vector<std::tuple<Address, Address, size_t>> copies;
    for (size_t i = 0; i < count; ++i) {
      *failed = i;
      require(!is_pageable(*stream, targets[i], sizes[i], kAccessReadWrite));
      require(!is_pageable(*stream, sources[i], sizes[i], kAccessRead));
      copies.emplace_back(targets[i], sources[i], sizes[i]);
    }
    stream->enqueue([copies](Engine& engine) {
      for (const auto& [target, source, size] : copies) {
        engine.copy(target, source, size, Route::kCopy, memmove);
      }
    });
  });
}

extern "C" Result cuMemcpy(Address target, Address source, size_t size) {
  return call(__func__, [&] {
    const StreamPtr stream = stream_for_work(nullptr);
    copy(*stream, target, source, size);
    stream->end().wait();
  });
}

extern "C" Result cuMemsetD8Async(Address target, unsigned char value, size_t size, Stream handle) {
  return call(__func__, [&] {
    const StreamPtr stream = stream_for_work(handle);
    require(Engine(stream->context).reaches(target, size, kAccessReadWrite, Route::kDirect));
    stream->enqueue([=](Engine& engine) { engine.fill(target, value, size); });
  });
}

}  // namespace stand_in
