// Wraps every driver call: takes the lock, counts the call, and injects failures.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "ze/api.h"

#define STAND_IN_EXPORT extern "C" __attribute__((visibility("default")))

namespace ze_stand_in {

using namespace memlane::ze;

#define STAND_IN_DECLARE(name, suffix, parameters) Result name parameters;
MEMLANE_ZE_FUNCTIONS(STAND_IN_DECLARE)
MEMLANE_ZE_OPTIONAL_FUNCTIONS(STAND_IN_DECLARE)
#undef STAND_IN_DECLARE

enum : Result {
#define STAND_IN_DECLARE(name, value) name = value,
  MEMLANE_ZE_RESULTS(STAND_IN_DECLARE)
#undef STAND_IN_DECLARE
};

struct Failure {
  Result result;
};

// Fails the call with an error that a correct program can get, such as out of memory.
inline void fail_unless(bool condition, Result result) {
  if (!condition) throw Failure{result};
}

// Fails the call for API misuse, and records the rule, since a destructor may ignore the result.
void require(bool condition, const char* rule);

// If a failure is injected, the body does not run.
Result call(const char* name, const std::function<void()>& body);

// For calls that release or wait. The body runs even if `injection` fails the call. It does not run
// if `failing_releases` does.
Result call_then_inject(const char* name, const std::function<void()>& body);

struct Injection {
  int countdown = 0;  // 0 when no failure is pending.
  std::string name;   // Empty for any function.
  Result result = kSuccess;
  bool fired = false;
};

struct ReleaseFailure {
  int remaining;  // Calls still to fail. Negative means all of them.
  Result result;
};

// None of this is destroyed, since other threads may still be in a call while the process exits.
inline auto& driver_lock = *new std::mutex;
inline auto& injection = *new Injection;
inline auto& failing_releases = *new std::map<std::string, ReleaseFailure>;
inline auto& call_counts = *new std::map<std::string, int>;
inline auto& misuses = *new std::map<std::string, int>;

// The live objects of one kind. A handle is an object's address.
template <typename Object, typename Handle>
class Table {
 public:
  Handle add(Object object) {
    return reinterpret_cast<Handle>(*objects_.insert(new Object(std::move(object))).first);
  }

  Object& at(Handle handle) const {
    const auto object = reinterpret_cast<Object*>(handle);
    require(objects_.count(object), "a handle must be live");
    return *object;
  }

  void remove(Handle handle) {
    Object* const object = &at(handle);
    objects_.erase(object);
    delete object;
  }

  const std::set<Object*>& all() const { return objects_; }

 private:
  std::set<Object*> objects_;
};

}  // namespace ze_stand_in
