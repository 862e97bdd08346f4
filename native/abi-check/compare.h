// Compile-time comparisons between one of our api.h files and the vendor's header. The file that
// includes this first declares `api` as an alias of that api.h's namespace.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

using namespace api;  // The function lists name its types without the namespace.

#define SAME_VALUE(ours, theirs) static_assert(api::ours == (theirs), #ours " is not " #theirs)

#define SAME_SIZE(ours, theirs)                                                               \
  static_assert(sizeof(api::ours) == sizeof(theirs) && alignof(api::ours) == alignof(theirs), \
                #ours " is not laid out as " #theirs)

#define SAME_FIELD_AS(ours, our_field, theirs, their_field)                        \
  static_assert(offsetof(api::ours, our_field) == offsetof(theirs, their_field) && \
                    sizeof(api::ours{}.our_field) == sizeof(theirs{}.their_field), \
                #ours "::" #our_field " is not laid out as " #theirs "::" #their_field)

// The vendor's type that one of ours stands for, as SAME_TYPE declares it. All handles are
// pointers, so their sizes alone could not tell a stream from an event.
template <typename T>
struct VendorType {
  using Type = T;
};

#define SAME_TYPE(ours, theirs)  \
  template <>                    \
  struct VendorType<api::ours> { \
    using Type = theirs;         \
  }

// How to compare two types that are not pointers, and that no SAME_TYPE pairs.
enum class Match { kExactly, kBySize };

// Whether a value of our type can be passed, or pointed to, in place of the vendor's.
template <Match match, typename Ours, typename Theirs>
constexpr bool Interchangeable() {
  if constexpr (std::is_same_v<typename VendorType<Ours>::Type, Theirs>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return Interchangeable<match, std::remove_cv_t<std::remove_pointer_t<Ours>>,
                           std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  } else if constexpr (match == Match::kBySize) {
    return !std::is_pointer_v<Ours> && !std::is_pointer_v<Theirs> &&
           std::is_class_v<Ours> == std::is_class_v<Theirs> && sizeof(Ours) == sizeof(Theirs);
  } else {
    return false;
  }
}

// Whether two functions take the same parameters. The vendor's must return `TheirResult`.
template <Match match, typename TheirResult, typename OurResult, typename... Ours,
          typename... Theirs>
constexpr bool SameParameters(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  static_assert(sizeof(OurResult) == sizeof(TheirResult), "The result types differ in size");
  if constexpr (sizeof...(Ours) == sizeof...(Theirs)) {
    return (Interchangeable<match, Ours, Theirs>() && ...);
  } else {
    return false;
  }
}

// Where a header defines a name as a versioned function, such as cuMemAlloc_v2, we must load that
// one.
constexpr bool IsCurrent(std::string_view name, std::string_view ours, std::string_view theirs) {
  return theirs == name || theirs == ours;
}

#define TEXT_OF(expanded) #expanded

// Give this to a GPU driver's function lists, after declaring `kMatch` and `VendorResult`.
#define SAME_DRIVER_FUNCTION(name, suffix, parameters)                                             \
  static_assert(IsCurrent(#name, #name #suffix, TEXT_OF(name)), #name " has another version");     \
  static_assert(                                                                                   \
      SameParameters<kMatch, VendorResult>(std::add_pointer_t<Result parameters>{}, name##suffix), \
      #name " has other parameters");
