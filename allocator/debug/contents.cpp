#include "allocator/debug/contents.h"

#include <algorithm>
#include <cstring>

namespace forebay {
namespace {

constexpr size_t kFetchBytes = kMiB;

}  // namespace

void Contents::DestroyOwnStream() {
  if (stream_) device_.DestroyStream(*stream_).IgnoreError();
  stream_.reset();
  busy_ = false;
}

absl::Status Contents::FillAhead(Range range, uint8_t value, Stream stream) {
  if (range.size() == 0) return absl::OkStatus();
  if (!cpu_can_use_) return (*device_.copies())->Fill(range.begin, value, range.size(), stream);
  std::memset(ToPointer(range.begin), value, range.size());
  return absl::OkStatus();
}

absl::Status Contents::Fill(Range range, uint8_t value) {
  if (cpu_can_use_) return FillAhead(range, value, nullptr);
  FOREBAY_ASSIGN_OR_RETURN(Stream stream, OwnStream());
  return Finish(FillAhead(range, value, stream));
}

absl::StatusOr<Range> Contents::FindChanges(Range range, uint8_t value) {
  Range changed;
  for (Address next = range.begin; next < range.end; next += kFetchBytes) {
    const size_t size = std::min(kFetchBytes, range.end - next);
    FOREBAY_ASSIGN_OR_RETURN(const uint8_t* bytes, Fetch({next, next + size}));
    if (bytes[0] == value && std::memcmp(bytes, bytes + 1, size - 1) == 0) continue;
    for (size_t index = 0; index < size; ++index) {
      if (bytes[index] == value) continue;
      changed = {changed.size() > 0 ? changed.begin : next + index, next + index + 1};
    }
  }
  return changed;
}

absl::StatusOr<Stream> Contents::OwnStream() {
  if (!stream_) {
    FOREBAY_ASSIGN_OR_RETURN(stream_, device_.CreateStream(0));
  }
  return *stream_;
}

absl::Status Contents::Finish(absl::Status queued) {
  if (!queued.ok()) return queued;
  absl::Status finished = device_.SynchronizeStream(*stream_);
  busy_ = !finished.ok();
  return finished;
}

absl::StatusOr<const uint8_t*> Contents::Fetch(Range range) {
  if (cpu_can_use_) return static_cast<const uint8_t*>(ToPointer(range.begin));
  FOREBAY_ASSIGN_OR_RETURN(Stream stream, OwnStream());
  fetched_.resize(kFetchBytes);
  FOREBAY_RETURN_IF_ERROR(
      Finish((*device_.copies())->CopyToHost(fetched_.data(), range.begin, range.size(), stream)));
  return fetched_.data();
}

}  // namespace forebay
