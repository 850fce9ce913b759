#include "allocator/record/encoder.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "allocator/record/glossary.h"

namespace forebay::recording {
namespace {

constexpr size_t kMostRecordBytes = 64;

char* PutNumber(char* next, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *next++ = static_cast<char>(number | 0x80);
  *next++ = static_cast<char>(number);
  return next;
}

}  // namespace

absl::Status CannotWrite(const std::string& path) {
  return Error(FOREBAY_UNAVAILABLE, "cannot write %s: %s", path,
               std::generic_category().message(errno));
}

Encoder::Encoder() : buffer_(std::string(kMagic) + char{kVersion}), used_(buffer_.size()) {}

void Encoder::Add(const Record& record) {
  char* next = Room(kMostRecordBytes);
  *next++ = static_cast<char>(record.op);
  next = PutNumber(next, ToDifference(record.time, previous_.time));
  next = PutNumber(next, ToDifference(record.address, previous_.address));
  next = PutNumber(next, ToDifference(record.stream, previous_.stream));
  next = PutNumber(next, record.bytes);
  next = PutNumber(next, record.memory);
  next = PutNumber(next, record.tag);
  next = PutNumber(next, record.stack);
  used_ = next - buffer_.data();
  previous_ = record;
}

void Encoder::Add(Record record, std::string_view text) {
  if (HasText(record.op)) record.bytes = text.size();
  Add(record);
  used_ += text.copy(Room(text.size()), text.size());
}

void Encoder::AddNewNames() {
  for (const auto& [record, text] : Glossary::Get().EntriesFrom(names_)) {
    Add(record, text);
    ++names_;
  }
}

absl::Status Encoder::AppendTo(const std::string& path) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return CannotWrite(path);
  const absl::Cleanup close_file = [&] { close(file); };
  for (size_t done = 0; done < used_;) {
    const ssize_t written = write(file, &buffer_[done], used_ - done);
    if (written < 0) return CannotWrite(path);
    done += written;
  }
  used_ = 0;
  return absl::OkStatus();
}

char* Encoder::Room(size_t bytes) {
  if (used_ + bytes > buffer_.size()) buffer_.resize(2 * (used_ + bytes));
  return &buffer_[used_];
}

}  // namespace forebay::recording
