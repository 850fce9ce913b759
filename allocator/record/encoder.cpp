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
  for (; number >= 0x80; number >>= 7) [[unlikely]] {
    *next++ = static_cast<char>(number | 0x80);
  }
  *next++ = static_cast<char>(number);
  return next;
}

}  // namespace

absl::Status CannotWrite(const std::string& path) {
  return Error(FOREBAY_UNAVAILABLE, "cannot write %s: %s", path,
               std::generic_category().message(errno));
}

Encoder::Encoder() : buffer_(std::string(kMagic) + char{kVersion}), used_(buffer_.size()) {}

// A store through a char* could change any member, so the loop works on copies.
void Encoder::Add(std::span<const Record> records, Clock clock) {
  char* next = Room(records.size() * kMostRecordBytes);
  Record previous = previous_;
  for (Record record : records) {
    record.time = clock.ToNanoseconds(record.time);
    *next++ = static_cast<char>(record.op);
    next = PutNumber(next, ToDifference(record.time, previous.time));
    next = PutNumber(next, ToDifference(record.address, previous.address));
    next = PutNumber(next, ToDifference(record.stream, previous.stream));
    next = PutNumber(next, record.bytes);
    next = PutNumber(next, record.memory);
    next = PutNumber(next, record.tag);
    next = PutNumber(next, record.stack);
    previous = record;
  }
  used_ = next - buffer_.data();
  previous_ = previous;
}

void Encoder::Add(Record record, std::string_view text) {
  if (HasText(record.op)) record.bytes = text.size();
  Add({&record, 1}, Clock());
  used_ += text.copy(Room(text.size()), text.size());
}

void Encoder::AddNewNames() {
  for (const auto& [record, text] : Glossary::Get().EntriesFrom(names_)) {
    Add(record, text);
    ++names_;
  }
}

absl::Status Encoder::AppendTo(const std::string& path, size_t may_keep) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  // A process may be out of descriptors for a moment.
  if (file < 0 && (errno == EMFILE || errno == ENFILE) && used_ < may_keep) return absl::OkStatus();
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
