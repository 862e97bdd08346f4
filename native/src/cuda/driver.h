#pragma once

#include "core/driver_access.h"
#include "cuda/api.h"

namespace memlane::cu {

struct Functions : Library {
  Functions();
  Failure Describe(const char* call, Result result) const;

  MEMLANE_CUDA_FUNCTIONS(MEMLANE_REQUIRED_FUNCTION)
  MEMLANE_CUDA_OPTIONAL_FUNCTIONS(MEMLANE_OPTIONAL_FUNCTION)
};

// Calls the driver, as in Driver()->cuInit(0). The first use loads and initializes it, and throws
// if that fails.
using Driver = DriverAccess<Functions>;

// Calls the driver. The first throws if it fails, and the second is for destructors.
#define MEMLANE_CU(...) MEMLANE_CHECKED_CALL(::memlane::cu::Driver, __VA_ARGS__)
#define MEMLANE_CU_RELEASE(...) MEMLANE_RELEASE_CALL(::memlane::cu::Driver, __VA_ARGS__)

}  // namespace memlane::cu
