#include "device/hip/gpu.h"

namespace forebay::hip {

std::optional<int> Gpu::Get(Attribute attribute) const {
  int value = 0;
  const Result result =
      runtime_.Quietly(runtime_.hipDeviceGetAttribute, &value, attribute, ordinal_);
  return result == Result::kSuccess ? std::optional(value) : std::nullopt;
}

absl::StatusOr<bool> Gpu::IsCapturing(Stream stream) const {
  CaptureStatus status = CaptureStatus::kNone;
  FOREBAY_ASSIGN_OR_RETURN(
      const bool usable,
      Ask(Result::kStreamCaptureImplicit, runtime_.hipStreamIsCapturing, Native(stream), &status));
  return !usable || status != CaptureStatus::kNone;
}

absl::Status Gpu::CheckUsable(Stream stream, const char* call) const {
  if (!IsLegacy(stream)) return absl::OkStatus();
  FOREBAY_ASSIGN_OR_RETURN(const bool capturing, IsCapturing(stream));
  return capturing ? WouldEndBlockingCapture(call, name_) : absl::OkStatus();
}

absl::StatusOr<Gpu::ThreadState> Gpu::Enter() const {
  ThreadState previous;
  FOREBAY_RETURN_IF_ERROR(runtime_.Call(name_, runtime_.hipGetDevice, &previous.device));
  FOREBAY_RETURN_IF_ERROR(
      runtime_.Call(name_, runtime_.hipThreadExchangeStreamCaptureMode, &previous.mode));
  if (previous.device == ordinal_) return previous;
  if (absl::Status status = runtime_.Call(name_, runtime_.hipSetDevice, ordinal_); !status.ok()) {
    Leave(previous);
    return status;
  }
  return previous;
}

// These fail only at shutdown, and must not hide what the call achieved.
void Gpu::Leave(ThreadState previous) const {
  if (previous.device != ordinal_) runtime_.Quietly(runtime_.hipSetDevice, previous.device);
  runtime_.Quietly(runtime_.hipThreadExchangeStreamCaptureMode, &previous.mode);
}

}  // namespace forebay::hip
