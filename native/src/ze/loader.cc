#include "ze/loader.h"

#include <cstdio>

namespace memlane::ze {
namespace {

constexpr const char* kLoaderName = "libze_loader.so.1";

std::string NameOf(Result result) {
  switch (result) {
#define MEMLANE_NAME(name, value) \
  case value:                     \
    return "ZE_RESULT_" #name;
    MEMLANE_ZE_RESULTS(MEMLANE_NAME)
  }
  char name[32];
  std::snprintf(name, sizeof name, "ZE_RESULT_%#x", result);
  return name;
}

}  // namespace

bool IsLoaded() { return Library::IsLoaded(kLoaderName); }

Functions::Functions() : Library(kLoaderName) {
  if (const Result result = zeInit(kInitGpuOnly)) throw Describe("zeInit", result);
}

Failure Functions::Describe(const char* call, Result result) const {
  const std::string code = NameOf(result);
  return {"ze", code, std::string(call) + ": " + code};
}

}  // namespace memlane::ze
