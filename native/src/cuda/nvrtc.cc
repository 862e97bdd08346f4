#include "cuda/nvrtc.h"

#include "core/scope_exit.h"
#include "core/signal_guard.h"

namespace memlane::cuda {

Nvrtc::Nvrtc(const std::string& library_name) {
  const Library library(library_name);
  error_name_ = library.Require("nvrtcGetErrorString");
  count_architectures_ = library.Require("nvrtcGetNumSupportedArchs");
  architectures_ = library.Require("nvrtcGetSupportedArchs");
  create_ = library.Require("nvrtcCreateProgram");
  compile_ = library.Require("nvrtcCompileProgram");
  destroy_ = library.Require("nvrtcDestroyProgram");
  log_.size = library.Require("nvrtcGetProgramLogSize");
  log_.bytes = library.Require("nvrtcGetProgramLog");
  cubin_.size = library.Require("nvrtcGetCUBINSize");
  cubin_.bytes = library.Require("nvrtcGetCUBIN");
  ptx_.size = library.Require("nvrtcGetPTXSize");
  ptx_.bytes = library.Require("nvrtcGetPTX");
}

std::vector<int> Nvrtc::Architectures() const {
  int count = 0;
  Check("nvrtcGetNumSupportedArchs", count_architectures_(&count));
  std::vector<int> architectures(count);
  Check("nvrtcGetSupportedArchs", architectures_(architectures.data()));
  return architectures;
}

Bytes Nvrtc::Compile(const std::string& source, const std::string& file_name,
                     const std::vector<std::string>& options) const {
  const SignalGuard signals;
  Program program;
  Check("nvrtcCreateProgram",
        create_(&program, source.c_str(), file_name.c_str(), 0, nullptr, nullptr));
  const ScopeExit destroy([&] { destroy_(&program); });

  std::vector<const char*> flags;
  for (const std::string& option : options) flags.push_back(option.c_str());
  if (const int result = compile_(program, static_cast<int>(flags.size()), flags.data())) {
    Bytes log = Read(program, log_);
    log.push_back(0);
    Check("nvrtcCompileProgram", result, std::string("\n") + reinterpret_cast<char*>(log.data()));
  }
  const Bytes cubin = Read(program, cubin_);
  return cubin.empty() ? Read(program, ptx_) : cubin;
}

void Nvrtc::Check(const char* call, int result, const std::string& detail) const {
  if (result == 0) return;
  const std::string code = error_name_(result);
  throw Failure{"nvrtc", code, std::string(call) + ": " + code + detail};
}

Bytes Nvrtc::Read(Program program, const Output& output) const {
  size_t size = 0;
  Check("reading NVRTC's output", output.size(program, &size));
  Bytes bytes(size);
  if (size) Check("reading NVRTC's output", output.bytes(program, bytes.data()));
  return bytes;
}

}  // namespace memlane::cuda
