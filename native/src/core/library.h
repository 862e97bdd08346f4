#pragma once

#include <dlfcn.h>

#include <string>

#include "core/failure.h"

namespace memlane {

// A shared library, opened with dlopen and never closed.
class Library {
 public:
  explicit Library(const std::string& name) : name_(name), handle_(dlopen(name.c_str(), RTLD_NOW)) {
    if (handle_) return;
    const std::string reason = dlerror();
    const bool is_absent = reason.rfind(name + ": cannot open shared object file: No such", 0) == 0;
    throw Failure{"library", is_absent ? "LIBRARY_NOT_FOUND" : "LIBRARY_NOT_LOADED", reason};
  }

  // Whether the process already has the library. This does not load it.
  static bool IsLoaded(const char* name) {
    void* const handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) dlclose(handle);
    return handle != nullptr;
  }

  // A function's address, which converts to a pointer to any type of function.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  // The address is null if the library lacks the function.
  Symbol Find(const char* name) const { return {dlsym(handle_, name)}; }

  Symbol Require(const char* name) const {
    const Symbol symbol = Find(name);
    if (!symbol.address) throw Failure{"library", "SYMBOL_NOT_FOUND", name_ + " has no " + name};
    return symbol;
  }

 private:
  const std::string name_;
  void* const handle_;
};

}  // namespace memlane
