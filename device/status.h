// Errors inside Forebay are absl::Status values that remember their name in the C ABI.
#pragma once

#include <bit>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "forebay/forebay.h"

namespace forebay {

absl::Status MakeError(forebay_status code, const std::string& message);

template <class... Args>
absl::Status Error(forebay_status code, const absl::FormatSpec<Args...>& format,
                   const Args&... args) {
  return MakeError(code, absl::StrFormat(format, args...));
}

// C may put any number in an enum, where C++ may not even read one that is out of range.
template <class Enum>
uint32_t NumberOf(const Enum& from_c) {
  return std::bit_cast<uint32_t>(from_c);
}

// FOREBAY_INTERNAL_ERROR for an error that Error() did not make.
forebay_status CodeOf(const absl::Status& status);

}  // namespace forebay

#define FOREBAY_RETURN_IF_ERROR(expression)                                 \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define FOREBAY_ASSIGN_OR_RETURN(target, expression) \
  FOREBAY_ASSIGN_VIA(FOREBAY_JOIN(result_, __LINE__), target, expression)
#define FOREBAY_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                          \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
#define FOREBAY_JOIN(a, b) FOREBAY_JOIN_EXPANDED(a, b)
#define FOREBAY_JOIN_EXPANDED(a, b) a##b
