// The life of streams, and their captures.
#include <algorithm>

#include "forebay/pools.h"
#include "preload/gpu/contexts.h"

namespace forebay::preload {

// Forebay destroys one that it knows, since on HIP its events refer to the stream.
Result Contexts::DestroyStream(const Call& call, forebay_stream stream) {
  std::unique_lock lock(mutex_);
  Gpu* const gpu = streams_.Find(ToWord(stream));
  if (gpu != nullptr) streams_.Set(ToWord(stream), nullptr);
  const bool captured =
      std::ranges::any_of(captures_, [&](auto& each) { return each.IsOn(stream); });
  if (!captured) lock.unlock();  // on HIP the call waits for the stream
  const Result result =
      gpu != nullptr && forebay_stream_destroy(gpu->device(), stream) == FOREBAY_OK
          ? Result::kSuccess
          : call.Pass();
  if (captured && result == Result::kSuccess) {
    std::erase_if(captures_, [&](const Capture& each) { return each.IsOn(stream); });
    ReviewCaptures();
  }
  return result;
}

Result Contexts::BeginCapture(const Call& call, forebay_stream stream) {
  const auto lock = LockToDiscover();
  const Gpu* const gpu =
      ToWord(stream) > kPerThreadStream ? Of(vendor_.ContextOf(stream)) : Current();
  captures_.push_back({stream, std::this_thread::get_id(), gpu});
  ReviewCaptures();
  const Result result = call.Pass();
  if (result != Result::kSuccess) {
    captures_.pop_back();
    ReviewCaptures();
  }
  return result;
}

// After a capture that failed, HIP may say for good that the stream is in it.
Result Contexts::EndCapture(const Call& call, forebay_stream stream) {
  const std::lock_guard lock(mutex_);
  const Result result = call.Pass();
  if (result == Result::kSuccess || result == Result::kCaptureInvalidated ||
      !vendor_.IsCapturing(stream)) {
    std::erase_if(captures_, [&](const Capture& each) { return each.IsOn(stream); });
    ReviewCaptures();
  }
  return result;
}

Gpu* Contexts::DiscoverStream(forebay_stream stream) {
  if (forebay_thread_is_inside() != 0) return nullptr;
  const auto lock = LockToDiscover();
  if (Gpu* const known = streams_.Find(ToWord(stream))) return known;
  // Nothing promises that asking for its context is safe then.
  if (any_capture() && vendor_.IsCapturing(stream)) return Current();
  Gpu* const gpu = Of(vendor_.ContextOf(stream));
  if (gpu != nullptr && forebay_stream_register(gpu->device(), stream) == FOREBAY_OK) {
    streams_.Set(ToWord(stream), gpu);
  }
  return gpu;
}

// Any GPU's streams may join a capture.
void Contexts::ReviewCaptures() {
  const bool any = !captures_.empty();
  if (any) gate_.Close();
  for (auto& [device, member] : members_) Expect(member, any);
  if (!any) gate_.Open();
}

void Contexts::Expect(Member& member, bool expects) {
  if (member.expects_capture == expects) return;
  const auto tell = expects ? forebay_expect_capture : forebay_stop_expecting_capture;
  if (tell(member.gpu->device()) == FOREBAY_OK) member.expects_capture = expects;
}

}  // namespace forebay::preload
