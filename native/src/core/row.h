#pragma once

#include <cstddef>
#include <cstdint>

namespace memlane {

// `count` pieces of one length, evenly spaced on each side. Addresses of host and CUDA memory fit
// in a double, and a Float64Array is the cheapest for JavaScript.
struct Row {
  double source, target, length, count, source_stride, target_stride;

  // Calls visit(target, source, length) on each piece.
  template <typename Visit>
  void ForEachPiece(Visit visit) const {
    auto from = static_cast<uint64_t>(source), to = static_cast<uint64_t>(target);
    for (auto left = static_cast<uint64_t>(count); left > 0; --left) {
      visit(to, from, static_cast<size_t>(length));
      from += static_cast<uint64_t>(source_stride);
      to += static_cast<uint64_t>(target_stride);
    }
  }
};

}  // namespace memlane
