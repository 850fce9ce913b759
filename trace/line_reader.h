// The lines of a plain or gzipped text file.
#pragma once

#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "device/status.h"
#include "trace/trace.h"

namespace forebay {

struct Line {
  absl::string_view text;  // valid until the next line is read
  bool terminated = true;  // only a file's last line can lack its line end
};

// Lines end in LF, CRLF or CR. A UTF-8 byte-order mark is dropped.
class LineReader {
 public:
  static absl::StatusOr<LineReader> Open(const std::string& path, const TraceLimits& limits);

  // Empty at the end of the file.
  absl::StatusOr<std::optional<Line>> Next();

  // The line last returned or being read, from 1.
  uint32_t line_number() const { return line_number_; }

 private:
  struct Closer {
    void operator()(gzFile file) const { gzclose(file); }
  };

  LineReader(gzFile file, const TraceLimits& limits) : file_(file), limits_(limits) {}

  // The length of the next line, once it is in the buffer with all of its line end.
  absl::StatusOr<size_t> BufferLine();
  absl::Status ReadMore();
  absl::string_view Unread() const { return absl::string_view(buffer_).substr(consumed_); }

  std::unique_ptr<gzFile_s, Closer> file_;
  TraceLimits limits_;
  std::string buffer_;
  size_t consumed_ = 0;
  uint64_t total_bytes_ = 0;
  uint32_t line_number_ = 0;
  bool at_end_ = false;
};

}  // namespace forebay
