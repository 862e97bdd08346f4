#include "ucx/library.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <list>
#include <mutex>
#include <set>

#include "core/scope_exit.h"

namespace memlane::ucp {
namespace {

std::atomic<const Functions*> functions{nullptr};

std::vector<const char*> EnvironmentEntries() {
  std::vector<const char*> entries;
  for (char** entry = environ; entry && *entry; ++entry) entries.push_back(*entry);
  return entries;
}

// setenv and unsetenv free or shift the array that another thread's getenv may be reading. This
// switches to a new array in one store, and leaves the old one as it is.
void ReplaceEnvironment(std::vector<const char*> entries) {
  static auto* const arrays = new std::list<std::vector<const char*>>;
  entries.push_back(nullptr);
  char** const array = const_cast<char**>(arrays->emplace_back(std::move(entries)).data());
  __atomic_store_n(&environ, array, __ATOMIC_RELEASE);
}

}  // namespace

const Functions& Load(const std::string& path, const NamedValues& variables) {
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  if (functions) return *functions;

  // Never freed, like the arrays: another thread's getenv may have returned one of them.
  static auto* const added = new std::set<std::string>;
  std::vector<const char*> entries = EnvironmentEntries();
  std::set<const char*> ours;
  for (const auto& [name, value] : variables) {
    if (getenv(name.c_str())) continue;
    entries.push_back(added->insert(name + "=" + value).first->c_str());
    ours.insert(entries.back());
  }
  ReplaceEnvironment(std::move(entries));
  const ScopeExit restore([&] {
    std::vector<const char*> rest;
    for (const char* entry : EnvironmentEntries()) {
      if (!ours.count(entry)) rest.push_back(entry);
    }
    ReplaceEnvironment(std::move(rest));
  });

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
