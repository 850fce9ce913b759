// Assertions on the C interface's failures.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "forebay/forebay.h"

namespace forebay::test {

// "FOREBAY_ASLEEP: pool ..."
inline std::string Outcome(forebay_status status) {
  return std::string(forebay_status_name(status)) + ": " +
         (status == FOREBAY_OK ? "" : forebay_last_error());
}

}  // namespace forebay::test

#define EXPECT_FAILS(call, status, text)      \
  EXPECT_THAT(::forebay::test::Outcome(call), \
              ::testing::AllOf(::testing::StartsWith(#status), ::testing::HasSubstr(text)))
