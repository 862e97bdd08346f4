#pragma once

#include "core/exit_guard.h"
#include "core/library.h"
#include "core/release_failures.h"

namespace memlane {

// Gives access to a GPU driver's function table, and holds its ExitGuard meanwhile. Use it as a
// temporary, so that the guard covers one call. The first use loads the driver. If that throws,
// the next use tries again.
//
// `Functions` is the table. It is a Library whose constructor also initializes the driver, and its
// Describe(call, result) turns an error result into a Failure.
template <typename Functions>
class DriverAccess {
 public:
  const Functions* operator->() const { return functions_; }

  // Throws a Failure unless `result` is success, which is 0 in both CUDA and Level Zero.
  template <typename Result>
  static void Check(const char* call, Result result) {
    if (result != 0) throw Get().Describe(call, result);
  }

 private:
  static const Functions& Get() {
    // Never destroyed, since other threads may call the driver while the process exits.
    static const Functions* const functions = [] {
      const auto* loaded = new Functions;
      ExitGuard<Functions>::Install();
      return loaded;
    }();
    return *functions;
  }

  const Functions* const functions_ = &Get();
  const ExitGuard<Functions> guard_;
};

// Give these to the function lists of an api.h, inside the table. Each declares a member, which is
// looked up when the table is constructed.
#define MEMLANE_REQUIRED_FUNCTION(name, suffix, parameters) \
  Result(*const name) parameters = Require(#name #suffix);
#define MEMLANE_OPTIONAL_FUNCTION(name, suffix, parameters) \
  Result(*const name) parameters = Find(#name #suffix);

// Calls a function through a DriverAccess type, and throws if it fails.
#define MEMLANE_CHECKED_CALL(Access, name, ...) Access::Check(#name, Access()->name(__VA_ARGS__))

// For destructors, which must not throw: reports a failure to the ReleaseFailureWatch instead.
#define MEMLANE_RELEASE_CALL(...) \
  ::memlane::ReleaseOrReport([&] { MEMLANE_CHECKED_CALL(__VA_ARGS__); })

}  // namespace memlane
