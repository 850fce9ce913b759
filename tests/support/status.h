// Assertions on absl::Status and absl::StatusOr.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "device/status.h"

namespace forebay::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value; an error ends the test.
template <class T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return CodeOf(status) == code && std::string(status.message()).find(text) != std::string::npos;
}

}  // namespace forebay::test

#define EXPECT_OK(expression) EXPECT_THAT(expression, ::forebay::test::IsOk())
#define ASSERT_OK(expression) ASSERT_THAT(expression, ::forebay::test::IsOk())
