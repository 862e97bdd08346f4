#pragma once

#include "core/driver_access.h"
#include "ze/api.h"

namespace memlane::ze {

struct Functions : Library {
  Functions();
  Failure Describe(const char* call, Result result) const;

  MEMLANE_ZE_FUNCTIONS(MEMLANE_REQUIRED_FUNCTION)
  MEMLANE_ZE_OPTIONAL_FUNCTIONS(MEMLANE_OPTIONAL_FUNCTION)
};

// Calls the loader, as in Loader()->zeInit(0). The first use loads and initializes it, and throws
// if that fails.
using Loader = DriverAccess<Functions>;

// Calls the loader. The first throws if it fails, and the second is for destructors.
#define MEMLANE_ZE(...) MEMLANE_CHECKED_CALL(::memlane::ze::Loader, __VA_ARGS__)
#define MEMLANE_ZE_RELEASE(...) MEMLANE_RELEASE_CALL(::memlane::ze::Loader, __VA_ARGS__)

// Whether anything in the process has loaded the loader. This does not load or initialize it.
bool IsLoaded();

}  // namespace memlane::ze
