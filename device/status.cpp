#include "device/status.h"

#include "absl/strings/cord.h"

namespace forebay {
namespace {

constexpr char kCodePayload[] = "forebay/status";

absl::StatusCode NearestCanonicalCode(forebay_status code) {
  switch (code) {
    case FOREBAY_OUT_OF_MEMORY:
      return absl::StatusCode::kResourceExhausted;
    case FOREBAY_UNKNOWN_DEVICE:
      return absl::StatusCode::kNotFound;
    case FOREBAY_UNAVAILABLE:
      return absl::StatusCode::kUnavailable;
    case FOREBAY_UNIMPLEMENTED:
      return absl::StatusCode::kUnimplemented;
    case FOREBAY_IN_USE:
    case FOREBAY_STREAM_CAPTURING:
      return absl::StatusCode::kFailedPrecondition;
    case FOREBAY_DEVICE_ERROR:
    case FOREBAY_INTERNAL_ERROR:
      return absl::StatusCode::kInternal;
    default:
      return absl::StatusCode::kInvalidArgument;
  }
}

}  // namespace

absl::Status MakeError(forebay_status code, const std::string& message) {
  absl::Status status(NearestCanonicalCode(code), message);
  const char payload = static_cast<char>(code);
  status.SetPayload(kCodePayload, absl::Cord(absl::string_view(&payload, 1)));
  return status;
}

forebay_status CodeOf(const absl::Status& status) {
  if (status.ok()) return FOREBAY_OK;
  const auto payload = status.GetPayload(kCodePayload);
  return payload ? static_cast<forebay_status>((*payload)[0]) : FOREBAY_INTERNAL_ERROR;
}

}  // namespace forebay
