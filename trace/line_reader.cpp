#include "trace/line_reader.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace forebay {
namespace {

constexpr unsigned kReadBytes = 256 << 10;

std::string SystemErrorText() { return std::generic_category().message(errno); }

}  // namespace

absl::StatusOr<LineReader> LineReader::Open(const std::string& path, const TraceLimits& limits) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return Error(FOREBAY_INVALID_ARGUMENT, "cannot open: %s", SystemErrorText());
  return LineReader(file, limits);
}

absl::StatusOr<std::optional<Line>> LineReader::Next() {
  ++line_number_;
  FOREBAY_ASSIGN_OR_RETURN(const size_t length, BufferLine());
  if (Unread().empty()) {
    line_number_ = std::max<uint32_t>(line_number_ - 1, 1);
    return std::nullopt;
  }
  if (line_number_ > limits_.lines) {
    return Error(FOREBAY_INVALID_ARGUMENT, "a trace may have at most %d lines", limits_.lines);
  }

  Line line{.text = Unread().substr(0, length), .terminated = length < Unread().size()};
  consumed_ += length;
  if (line.terminated) consumed_ += absl::StartsWith(Unread(), "\r\n") ? 2 : 1;
  absl::ConsumePrefix(&line.text, "\xEF\xBB\xBF");
  return line;
}

absl::StatusOr<size_t> LineReader::BufferLine() {
  while (true) {
    const absl::string_view unread = Unread();
    const size_t length =
        std::ranges::find_if(unread, [](char c) { return c == '\n' || c == '\r'; }) -
        unread.begin();
    if (length > limits_.line_bytes) {
      return Error(FOREBAY_INVALID_ARGUMENT, "a line may have at most %d bytes; is this a trace?",
                   limits_.line_bytes);
    }
    // A CR at the end of the buffer may be half of a CRLF.
    if (at_end_ || length + 1 < unread.size()) return length;
    FOREBAY_RETURN_IF_ERROR(ReadMore());
  }
}

absl::Status LineReader::ReadMore() {
  buffer_.erase(0, std::exchange(consumed_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept + kReadBytes);
  const int count = gzread(file_.get(), &buffer_[kept], kReadBytes);
  if (count <= 0) {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO)
      return Error(FOREBAY_INVALID_ARGUMENT, "cannot read: %s", SystemErrorText());
    if (code == Z_BUF_ERROR) return Error(FOREBAY_INVALID_ARGUMENT, "the gzip data is cut short");
    if (code != Z_OK) return Error(FOREBAY_INVALID_ARGUMENT, "the gzip data is corrupt");
    at_end_ = true;
  }
  buffer_.resize(kept + count);
  total_bytes_ += count;
  if (total_bytes_ > limits_.text_bytes) {
    return Error(FOREBAY_INVALID_ARGUMENT, "a trace may have at most %d bytes of text",
                 limits_.text_bytes);
  }
  return absl::OkStatus();
}

}  // namespace forebay
