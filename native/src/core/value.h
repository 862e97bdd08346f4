#pragma once

#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <system_error>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "core/failure.h"
#include "core/resource.h"

namespace memlane {

struct Value;

using Bytes = std::vector<uint8_t>;
using List = std::vector<Value>;
using Record = std::vector<std::pair<const char*, Value>>;

struct BigInt {
  uint64_t value;
};

// Memory to expose as an ArrayBuffer. `pages` keeps it mapped for as long as the buffer exists.
struct ExternalBuffer {
  std::shared_ptr<Resource> pages;
  void* data;
  size_t size;
};

// A JavaScript value that any thread can create without V8. std::monostate becomes undefined, a
// Resource becomes a handle, and a Failure becomes an Error.
struct Value : std::variant<std::monostate, bool, double, BigInt, std::string, Bytes, List, Record,
                            std::shared_ptr<Resource>, ExternalBuffer, Failure> {
  using variant::variant;
};

template <typename T>
Value Number(T number) {
  return static_cast<double>(number);
}

// Returns the result of `work`, if it has one. If `work` throws, returns that as a Failure.
template <typename Work>
Value CatchFailure(Work&& work) {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return SystemFailure("malloc", ENOMEM);
  } catch (const std::system_error& error) {
    return SystemFailure("pthread_create", error.code().value());
  }
}

}  // namespace memlane
