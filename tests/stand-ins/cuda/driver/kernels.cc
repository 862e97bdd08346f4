#include "kernels.h"

#include <cstring>
#include <map>
#include <vector>

#include "regions.h"

#define __device__
#define __forceinline__ inline
#include "strided.cuh"
#include "work.cuh"

namespace stand_in {
namespace {

using memlane::u32;
using memlane::u64;
using namespace memlane::kernels;

// A table in the GPU's memory, copied to where assign() can read it.
template <typename T>
std::vector<T> fetch(Engine& engine, const T* table, u64 count) {
  const auto address = reinterpret_cast<Address>(table);
  require(count == 0 || address % alignof(T) == 0, kMisalignedAddress);
  require(count <= SIZE_MAX / sizeof(T), kIllegalAddress);
  require(engine.reaches(address, count * sizeof(T), kAccessRead, Route::kDirect), kIllegalAddress);
  std::vector<T> copy(count);
  engine.read(copy.data(), address, count * sizeof(T), Route::kDirect);
  return copy;
}

// Fetches one side of a block copy, and points the parameters at what it fetched.
class FetchedList {
 public:
  FetchedList(Engine& engine, const Element*& elements, const u32*& indices, u64 count) {
    if (indices && count > 0) {
      indices_ = fetch(engine, indices, count);
      indices = indices_.data();
      count = u64{1} + *std::max_element(indices_.begin(), indices_.end());
    }
    elements_ = fetch(engine, elements, count);
    elements = elements_.data();
  }

 private:
  std::vector<u32> indices_;
  std::vector<Element> elements_;
};

// Calls visit(first, end) with each block's threads, numbered as the kernels number them. They
// ignore y and z, so those repeat the work.
template <typename Visit>
void for_each_block(const Launch& launch, Visit visit) {
  const u64 repeats = u64{launch.grid[1]} * launch.grid[2] * launch.block[1] * launch.block[2];
  for (u64 repeat = 0; repeat < repeats; ++repeat) {
    for (u64 block = 0; block < launch.grid[0]; ++block) {
      visit(block * kThreadsPerBlock, block * kThreadsPerBlock + launch.block[0]);
    }
  }
}

// Does the work of `ranks` consecutive threads of a team.
void execute(Engine& engine, const Assignment& work, u64 ranks) {
  constexpr u64 kLongBytes = 1024;
  const auto [source, target, length] = work.segment;
  const bool is_plain = ranks == work.team && length >= kLongBytes &&
                        (source | target | length) % sizeof(memlane::detail::Word) == 0;
  engine.copy(target, source, length, Route::kDirect, [&](char* to, char* from, size_t size) {
    if (is_plain) {
      memmove(to, from, size);
      return;
    }
    for (u64 rank = work.rank; rank < work.rank + ranks; ++rank) {
      memlane::detail::copy_bytes(to, from, size, rank, work.team);
    }
  });
}

template <typename Copy>
void run_teams(Engine& engine, const Launch& launch, const Copy& copy) {
  for_each_block(launch, [&](u64 thread, u64 end) {
    while (thread < end) {
      const Assignment work = copy.assign(thread);
      const u64 ranks = std::min<u64>(work.team - work.rank, end - thread);
      execute(engine, work, ranks);
      thread += ranks;
    }
    engine.pace(0);
  });
}

void copy_blocks(Engine& engine, const Launch& launch, BlockCopy copy) {
  // With these values a GPU would compute invalid addresses, but the CPU would trap.
  require(static_cast<u32>(copy.pieces_per_element) > 0 && copy.team_shift < 32, kIllegalAddress);
  const FetchedList source(engine, copy.source, copy.source_indices, copy.count);
  const FetchedList target(engine, copy.target, copy.target_indices, copy.count);
  run_teams(engine, launch, copy);
}

void copy_segments(Engine& engine, const Launch& launch, SegmentCopy copy) {
  const auto segments = fetch(engine, copy.segments, copy.long_count + copy.short_count);
  copy.segments = segments.data();
  run_teams(engine, launch, copy);
}

// Collects the accesses of copy_strided's threads, and joins neighbours before it copies them.
class StridedMemory {
 public:
  explicit StridedMemory(Engine& engine) : engine_(engine) {}

  template <typename T>
  T load(const T* pointer) {
    const auto address = reinterpret_cast<Address>(pointer);
    require(address % alignof(T) == 0, kMisalignedAddress);
    // A team's threads all read the same few entries of the plan.
    auto [entry, is_new] = loaded_.try_emplace({address, sizeof(T)}, sizeof(T), '\0');
    if (is_new) engine_.read(entry->second.data(), address, sizeof(T), Route::kDirect);
    T value;
    memcpy(&value, entry->second.data(), sizeof value);
    return value;
  }

  void move(u32 width, const u64* targets, const u64* sources, u32 bytes, u32 step) {
    for (u32 i = 0; i < kStridedLoads && i * step < bytes; ++i) {
      require((targets[i] | sources[i]) % width == 0, kMisalignedAddress);
      moves_.push_back({sources[i], targets[i], width});
    }
  }

  void flush() {
    std::stable_sort(moves_.begin(), moves_.end(),
                     [](const Segment& a, const Segment& b) { return a.target < b.target; });
    for (auto next = moves_.begin(); next != moves_.end();) {
      auto [source, target, length] = *next++;
      const Region* const from = region_at(source);
      const Region* const to = region_at(target);
      require(from && to, kIllegalAddress);
      const u64 room = std::min(from->end() - source, to->end() - target);
      while (next != moves_.end() && length < room && next->source == source + length &&
             next->target == target + length) {
        length += next++->length;
      }
      engine_.copy(target, source, length, Route::kDirect, memmove);
    }
    moves_.clear();
    loaded_.clear();
  }

 private:
  Engine& engine_;
  std::map<std::pair<Address, size_t>, std::string> loaded_;
  std::vector<Segment> moves_;
};

void copy_strided(Engine& engine, const Launch& launch, StridedCopy copy) {
  require(static_cast<u32>(copy.pieces_per_pair) > 0 && copy.team_shift < 32, kIllegalAddress);
  require(copy.pairs || copy.count <= kMaxInlinePairs, kIllegalAddress);
  StridedMemory memory(engine);
  for_each_block(launch, [&](u64 thread, u64 end) {
    for (; thread < end; ++thread) copy.run(thread, memory);
    memory.flush();
    engine.pace(0);
  });
}

void add_counters(Engine& engine, const Launch& launch, CounterAdd add) {
  const auto increments = fetch(engine, add.increments, add.count);
  for_each_block(launch, [&](u64 thread, u64 end) {
    for (; thread < std::min(end, add.count); ++thread) {
      const auto [address, amount] = increments[thread];
      engine.add(address, amount);
    }
    engine.pace(0);
  });
}

template <typename Parameters>
void run_if_named(const char* name, void (*kernel)(Engine&, const Launch&, Parameters),
                  Engine& engine, const Launch& launch) {
  if (launch.name != name || launch.parameters.size() != sizeof(Parameters)) return;
  Parameters parameters;
  memcpy(&parameters, launch.parameters.data(), sizeof parameters);
  kernel(engine, launch, parameters);
}

}  // namespace

void run_kernel(Engine& engine, const Launch& launch) {
  run_if_named("copy_blocks", copy_blocks, engine, launch);
  run_if_named("copy_segments", copy_segments, engine, launch);
  run_if_named("copy_strided", copy_strided, engine, launch);
  run_if_named("add_counters", add_counters, engine, launch);
}

}  // namespace stand_in
