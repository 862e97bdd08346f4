// State that all the JavaScript threads of a process share.
#include <map>
#include <mutex>
#include <random>

#include "binding/exports.h"
#include "core/clock.h"
#include "core/release_failures.h"

namespace memlane {

void ExportProcess(Exports& exports) {
  exports.Add("internBusId", [](const Arguments& args) -> Value {
    static std::mutex mutex;
    static auto* ids = new std::map<std::string, size_t>;
    std::lock_guard lock(mutex);
    return Number(ids->emplace(args.String(0), ids->size()).first->second);
  });

  exports.Add("watchReleaseFailures", [](const Arguments& args) -> Value {
    return std::make_shared<ReleaseFailureWatch>(args.Callback(0));
  });

  exports.Add("yieldCpu", [](const Arguments&) -> Value {
    sched_yield();
    return {};
  });

  exports.Add("processToken", [](const Arguments&) -> Value {
    static const uint64_t token = [] {
      std::random_device random;
      return uint64_t{random()} << 32 | random();
    }();
    return BigInt{token};
  });
}

}  // namespace memlane
