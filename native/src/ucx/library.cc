#include "ucx/library.h"

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "core/scope_exit.h"

namespace memlane::ucp {
namespace {

std::atomic<const Functions*> functions{nullptr};

}  // namespace

const Functions& Load(const std::string& path, const NamedValues& variables) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (functions) return *functions;

  std::vector<const char*> added;
  const ScopeExit restore([&] {
    for (const char* name : added) unsetenv(name);
  });
  for (const auto& [name, value] : variables) {
    if (getenv(name.c_str())) continue;
    added.push_back(name.c_str());
    CheckSystem("setenv", setenv(name.c_str(), value.c_str(), 0));
  }

  functions = new Functions(path);
  return *functions;
}

const Functions& Api() {
  if (!functions) throw Failure{"library", "LIBRARY_NOT_FOUND", "libucp has not been loaded"};
  return *functions;
}

void Check(const char* call, Status status) {
  if (status == kOk) return;
  throw Failure{"ucx", "UCS_ERR_" + std::to_string(-status),
                std::string(call) + ": " + Api().ucs_status_string(status)};
}

}  // namespace memlane::ucp
