#include "allocator/record/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "allocator/quiet_thread.h"

namespace forebay::recording {
namespace {

using std::chrono_literals::operator""ms;

constexpr size_t kLeastRing = 1 << 16;
constexpr size_t kBatch = 1 << 9;
constexpr size_t kWriteBytes = 128 << 10;
// What a killed process may lose, and how long a disk may hold the program up, once.
constexpr auto kPeriod = 50ms;
constexpr auto kPatience = 5000ms;

// A program may change its directory later.
absl::StatusOr<std::string> Anchor(const char* option, const std::optional<std::string>& start) {
  if (!start) return "";
  std::error_code ignored;
  const std::filesystem::path path = std::filesystem::absolute(*start, ignored);
  if (access(path.parent_path().c_str(), W_OK | X_OK) == 0) {
    return path.has_filename() ? path.string() : (path / "forebay").string();
  }
  return Error(FOREBAY_BAD_OPTION, "%s=%s cannot be honoured: %s: %s", option, *start,
               path.parent_path().string(), std::generic_category().message(errno));
}

// An id comes again after exec, and in another container. Empty if no file can be made.
std::string CreateOwnFile(const std::string& start, const char* ending) {
  for (int earlier = 0;; ++earlier) {
    std::string path = earlier == 0
                           ? absl::StrFormat("%s.%d.%s", start, getpid(), ending)
                           : absl::StrFormat("%s.%d-%d.%s", start, getpid(), earlier, ending);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) {
      close(file);
      return path;
    }
    if (errno != EEXIST) return "";
  }
}

}  // namespace

absl::StatusOr<Recorder::Plan> Recorder::MakePlan(const Options& options) {
  Plan plan{.record = "", .flight = "", .stacks = options.record_stacks.value_or(Stacks::kOff)};
  FOREBAY_ASSIGN_OR_RETURN(plan.record, Anchor("record", options.record));
  FOREBAY_ASSIGN_OR_RETURN(plan.flight, Anchor("flight", options.flight));
  if (options.flight) plan.flight_events = options.flight_events.value_or(size_t{1} << 16);
  return plan;
}

Recorder::Recorder(Plan plan)
    : plan_(std::move(plan)),
      ring_(std::max(plan_.flight_events, plan_.record.empty() ? 1 : kLeastRing)) {
  const std::string path = plan_.record.empty() ? "" : CreateOwnFile(plan_.record, "trace");
  if (path.empty()) return;
  writing_ = true;
  alarm_ = ring_.size() / 4;
  StartQuietThread([this, path] { Write(path); }).detach();
}

void Recorder::KeepStack(uint64_t address, uint32_t stack) {
  const std::lock_guard lock(mutex_);
  live_stacks_[address] = stack;
}

uint32_t Recorder::TakeStack(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const auto kept = live_stacks_.extract(address);
  return kept ? kept.mapped() : 0;
}

void Recorder::Flush(std::string explanation) {
  std::unique_lock lock(mutex_);
  if (!explanation.empty()) explanation_ = std::move(explanation);
  hurry_ = true;
  changed_.notify_all();
  const uint64_t round = rounds_begun_ + 1;
  if (!changed_.wait_for(lock, kPatience, [&] { return !writing_ || rounds_done_ >= round; })) {
    StopWriting();
  }
}

absl::Status Recorder::DumpFlight(std::string path, std::vector<Record> state,
                                  std::string_view explanation) {
  const std::lock_guard turn(dumping_);
  Clock clock = clock_;
  clock.Calibrate();
  std::vector<Record> records;
  const uint64_t end = ring_.end();
  for (uint64_t index = end - std::min<uint64_t>(end, plan_.flight_events); index < end; ++index) {
    if (Record record; ring_.Get(index, record)) records.push_back(record);
  }
  std::unique_lock lock(mutex_);
  for (Record& record : state) {
    const auto kept = live_stacks_.find(record.address);
    record.stack = kept != live_stacks_.end() ? kept->second : 0;
    record.time = Ticks();
    records.push_back(record);
  }
  lock.unlock();

  Encoder encoder;
  encoder.AddNewNames();
  encoder.Add(records, clock);
  if (!explanation.empty()) encoder.Add({.op = Op::kExplanation}, explanation);
  encoder.Add({.op = Op::kEnd}, "");

  if (path.empty()) {
    if (flight_path_.empty()) flight_path_ = CreateOwnFile(plan_.flight, "flight");
    path = flight_path_;
  }
  const std::string draft = path.empty() ? "" : CreateOwnFile(path, "part");
  if (draft.empty()) return CannotWrite(path.empty() ? plan_.flight : path);
  absl::Status status;
  StartQuietThread([&] { status = encoder.AppendTo(draft); }).join();
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = CannotWrite(path);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

// The alarm rings first when the ring is a quarter full, and then when it is full.
void Recorder::AwaitRoom(uint64_t index) {
  std::unique_lock lock(mutex_);
  if (!writing_) return;
  hurry_ = true;
  alarm_ = written_ + ring_.size();
  changed_.notify_all();
  const auto has_room = [&] { return !writing_ || index < written_ + ring_.size(); };
  if (!changed_.wait_for(lock, kPatience, has_room)) StopWriting();
}

void Recorder::Write(const std::string& path) {
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    Encoder encoder;
    Clock clock = clock_;
    for (lock.lock(); writing_; changed_.wait_for(lock, kPeriod, [&] { return hurry_; })) {
      ++rounds_begun_;
      hurry_ = false;
      const std::string explanation = std::exchange(explanation_, "");
      lock.unlock();
      bool ok = WriteNewRecords(encoder, clock, path, ring_.end());
      if (!explanation.empty()) encoder.Add({.op = Op::kExplanation}, explanation);
      ok = ok && (encoder.size() == 0 || encoder.AppendTo(path).ok());
      lock.lock();
      if (!ok) break;
      ++rounds_done_;
      alarm_ = writing_ ? written_ + (ring_.size() / 4) : UINT64_MAX;
      changed_.notify_all();
    }
  } catch (const std::bad_alloc&) {
    if (!lock.owns_lock()) lock.lock();
  }
  StopWriting();
}

// False if the recording must end. A record that is claimed and not yet put ends the round.
bool Recorder::WriteNewRecords(Encoder& encoder, Clock& clock, const std::string& path,
                               uint64_t end) {
  clock.Calibrate();
  std::array<Record, kBatch> batch;
  for (size_t count = kBatch; count == kBatch;) {
    const uint64_t first = written_;
    const size_t ready = std::min<uint64_t>(kBatch, end - first);
    for (count = 0; count < ready && ring_.Get(first + count, batch[count]);) ++count;
    encoder.AddNewNames();
    encoder.Add(std::span(batch).first(count), clock);
    if (encoder.size() >= kWriteBytes && !encoder.AppendTo(path).ok()) return false;
    const std::lock_guard lock(mutex_);
    written_ += count;
    if (!writing_) return false;
    // Waking a thread for each batch would cost more than the batch.
    if (written_ % (ring_.size() / 4) < kBatch) changed_.notify_all();
  }
  return true;
}

// With the lock. The file keeps what it has.
void Recorder::StopWriting() {
  writing_ = false;
  alarm_ = UINT64_MAX;
  changed_.notify_all();
}

}  // namespace forebay::recording
