// What control.js calls.
#include <cstring>

#include "handles.h"
#include "memory.h"
#include "work.h"

namespace ze_stand_in {
namespace {

bool is_function(const std::string& name) {
#define STAND_IN_MATCH(function, suffix, parameters) name == #function ||
  return MEMLANE_ZE_FUNCTIONS(STAND_IN_MATCH) MEMLANE_ZE_OPTIONAL_FUNCTIONS(STAND_IN_MATCH) false;
}

bool is_release(const std::string& name) {
  return name == "zeMemFree" || name == "zeMemPutIpcHandle" || name == "zeMemCloseIpcHandle" ||
         name == "zeFenceDestroy" || name == "zeCommandListDestroy" ||
         name == "zeCommandQueueDestroy" || name == "zeContextDestroy";
}

}  // namespace

// Writes JSON, and returns its length.
STAND_IN_EXPORT int zeStandInLiveCounts(char* buffer, size_t size) {
  std::lock_guard guard(driver_lock);
  std::map<std::string, size_t> counts{{"contexts", contexts.all().size()},
                                       {"queues", queues.all().size()},
                                       {"lists", lists.all().size()},
                                       {"fences", fences.all().size()},
                                       {"allocations", 0},
                                       {"openedHandles", 0},
                                       {"gotHandles", 0}};
  for (const auto& [base, memory] : memories) {
    ++counts[memory.opened_from < 0 ? "allocations" : "openedHandles"];
    counts["gotHandles"] += memory.handles;
  }
  for (const auto& [rule, count] : misuses) counts["misuse: " + rule] = count;

  std::string json;
  for (const auto& [name, count] : counts) {
    json += (json.empty() ? "{\"" : ",\"") + name + "\":" + std::to_string(count);
  }
  json += "}";
  std::memcpy(buffer, json.data(), std::min(size, json.size()));
  return json.size();
}

STAND_IN_EXPORT int zeStandInCallCount(const char* name) {
  std::lock_guard guard(driver_lock);
  return is_function(name) ? call_counts[name] : -1;
}

STAND_IN_EXPORT int zeStandInFailCall(int nth, const char* name, Result result) {
  std::lock_guard guard(driver_lock);
  if (name && !is_function(name)) return false;
  injection = {nth, name ? name : "", result};
  return true;
}

// A negative `times` fails every call. Returns 0 if no release function has that name.
STAND_IN_EXPORT int zeStandInFailRelease(const char* name, int times, Result result) {
  std::lock_guard guard(driver_lock);
  if (!is_release(name)) return false;
  failing_releases[name] = {times, result};
  return true;
}

STAND_IN_EXPORT int zeStandInClearFailingReleases() {
  std::lock_guard guard(driver_lock);
  failing_releases.clear();
  return 0;
}

STAND_IN_EXPORT int zeStandInFaultFired() {
  std::lock_guard guard(driver_lock);
  return injection.fired;
}

STAND_IN_EXPORT int zeStandInSetLost(int lost) {
  std::lock_guard guard(driver_lock);
  return is_lost = lost;
}

STAND_IN_EXPORT int zeStandInSetPaused(int paused) {
  std::lock_guard guard(driver_lock);
  resumed.notify_all();
  return is_paused = paused;
}

STAND_IN_EXPORT int zeStandInLateWriter() {
  std::lock_guard guard(driver_lock);
  if (!late_writer) late_writer = 0;
  return *late_writer;
}

}  // namespace ze_stand_in
