#pragma once

#include <map>

#include "keys/session.h"
#include "ucx/link.h"

namespace memlane::ucx {

// Memory that a key exposes, and the access that an importer has to it.
struct ExposedRegion {
  std::shared_ptr<MemoryAccessor> accessor;
  Range range;
  bool is_writable;
  uint64_t doorbell;  // A host counter that is incremented after each add, or 0 for host memory.
};

// A key's regions, by the offset at which each starts. They lie end to end, from offset 0.
using ExposedRegions = std::map<uint64_t, ExposedRegion>;

class UcxExposure : public Exposure, public std::enable_shared_from_this<UcxExposure> {
 public:
  // `grant` is the whole message.
  UcxExposure(std::shared_ptr<const Settings> settings, Bytes grant, ExposedRegions regions)
      : settings(std::move(settings)), grant(std::move(grant)), regions(std::move(regions)) {}

  std::unique_ptr<Session> Serve(int socket) const override;

  // Has this one's grant, and its regions followed by those of the others.
  std::shared_ptr<UcxExposure> FollowedBy(
      const std::vector<std::shared_ptr<UcxExposure>>& others) const {
    ExposedRegions joined = regions;
    for (const auto& other : others) {
      for (const auto& [offset, region] : other->regions) {
        const auto& [last_offset, last] = *joined.rbegin();
        joined[last_offset + last.range.size] = region;
      }
    }
    return std::make_shared<UcxExposure>(settings, grant, std::move(joined));
  }

  const std::shared_ptr<const Settings> settings;
  const Bytes grant;
  const ExposedRegions regions;
};

}  // namespace memlane::ucx
