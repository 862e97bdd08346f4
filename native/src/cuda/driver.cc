#include "cuda/driver.h"

namespace memlane::cu {

Failure Functions::Describe(const char* call, Result result) const {
  const char *name = nullptr, *text = nullptr;
  cuGetErrorName(result, &name);
  cuGetErrorString(result, &text);
  const std::string code = name ? name : "CUDA_ERROR_" + std::to_string(result);
  return {"cuda", code,
          std::string(call) + ": " + code + (text ? " (" + std::string(text) + ")" : "")};
}

Functions::Functions() : Library("libcuda.so.1") {
  if (const Result result = cuInit(0)) throw Describe("cuInit", result);
}

}  // namespace memlane::cu
