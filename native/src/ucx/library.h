#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/library.h"
#include "ucx/api.h"

namespace memlane::ucp {

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct Functions : Library {
  using Library::Library;

#define MEMLANE_UCP_FUNCTION(result, name, parameters) \
  result(*const name) parameters = Require(#name);
  MEMLANE_UCP_FUNCTIONS(MEMLANE_UCP_FUNCTION)
};

// Loads libucp on the first call. UCX reads its global settings from the environment as it loads,
// so any of `variables` that are unset are in the environment during the load.
const Functions& Load(const std::string& path, const NamedValues& variables);

// Returns the functions that Load found. Throws if libucp has not been loaded.
const Functions& Api();

// Throws a Failure unless `status` is success.
void Check(const char* call, Status status);

#define MEMLANE_UCP(name, ...) ::memlane::ucp::Check(#name, ::memlane::ucp::Api().name(__VA_ARGS__))

}  // namespace memlane::ucp
