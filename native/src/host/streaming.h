#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace memlane {

// Copies with non-temporal stores, which bypass the cache. memmove uses them for one large copy,
// but cannot know that many small copies add up to more than the cache. The destructor's fence
// makes the stores visible to other threads.
class StreamingCopier {
 public:
#ifdef __SSE2__
  ~StreamingCopier() { _mm_sfence(); }

  void Copy(uint8_t* target, const uint8_t* source, size_t size) const {
    constexpr size_t kLine = 64;
    const auto to = reinterpret_cast<uintptr_t>(target), from = reinterpret_cast<uintptr_t>(source);
    const bool overlaps = to < from + size && from < to + size;
    // A short copy gains only if it has no partial line, which goes through the cache anyway.
    const bool is_short = size < 16 * kLine && (to | size) % kLine != 0;
    if (is_short || overlaps) return void(std::memmove(target, source, size));

    size_t done = -to % kLine;
    std::memcpy(target, source, done);
    for (; done + kLine <= size; done += kLine) {
      const auto* const in = reinterpret_cast<const __m128i*>(source + done);
      auto* const out = reinterpret_cast<__m128i*>(target + done);
      for (int i = 0; i < 4; ++i) _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
    }
    std::memcpy(target + done, source + done, size - done);
  }
#else
  void Copy(uint8_t* target, const uint8_t* source, size_t size) const {
    std::memmove(target, source, size);
  }
#endif
};

}  // namespace memlane
