#include "allocator/record/recorder.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <future>

#include "allocator/base/quiet_thread.h"
#include "allocator/record/warning.h"

namespace forebay::recording {
namespace {

using std::chrono_literals::operator""ms;

constexpr size_t kLeastRing = 1 << 16;
constexpr size_t kBatch = 1 << 9;
constexpr size_t kWriteBytes = 128 << 10;
constexpr size_t kMostUnwritten = 64 << 20;
constexpr int kIdleRounds = 20;
constexpr std::chrono::microseconds kWaitForPut{20};
// Between the writer's rounds, and so what a killed process may lose.
constexpr auto kPeriod = 50ms;
// How long a disk may hold the program up, once.
constexpr auto kStallTimeout = 5000ms;
constexpr const char* kStalled = "the disk has stalled";

// A program may change its directory later.
absl::StatusOr<std::string> AbsolutePrefix(const char* option,
                                           const std::optional<std::string>& prefix) {
  if (!prefix) return "";
  std::error_code ignored;
  const std::filesystem::path path = std::filesystem::absolute(*prefix, ignored);
  if (access(path.parent_path().c_str(), W_OK | X_OK) == 0) {
    return path.has_filename() ? path.string() : (path / "forebay").string();
  }
  return Error(FOREBAY_BAD_OPTION, "%s=%s cannot be honoured: %s: %s", option, *prefix,
               path.parent_path().string(), std::generic_category().message(errno));
}

// A process id comes again after exec, and in another container. Empty if no file can be made.
std::string CreateOwnFile(const std::string& prefix, const char* ending) {
  for (int earlier = 0;; ++earlier) {
    std::string path = earlier == 0
                           ? absl::StrFormat("%s.%d.%s", prefix, getpid(), ending)
                           : absl::StrFormat("%s.%d-%d.%s", prefix, getpid(), earlier, ending);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) {
      close(file);
      return path;
    }
    if (errno != EEXIST) return "";
  }
}

// Returns the path. If that is empty, it is a new one for the process.
absl::StatusOr<std::string> ReplaceFile(std::string path, const std::string& prefix,
                                        Encoder& encoder) {
  const std::string draft = CreateOwnFile(path.empty() ? prefix : path, "part");
  if (draft.empty()) return CannotWrite(path.empty() ? prefix : path);
  absl::Status status = encoder.AppendTo(draft);
  if (status.ok() && path.empty()) path = CreateOwnFile(prefix, "flight");
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = CannotWrite(path);
  if (status.ok()) return path;
  unlink(draft.c_str());
  return status;
}

}  // namespace

absl::StatusOr<Recorder::Plan> Recorder::MakePlan(const Options& options) {
  Plan plan{.record = "", .flight = "", .stacks = options.record_stacks.value_or(Stacks::kOff)};
  FOREBAY_ASSIGN_OR_RETURN(plan.record, AbsolutePrefix("record", options.record));
  FOREBAY_ASSIGN_OR_RETURN(plan.flight, AbsolutePrefix("flight", options.flight));
  if (options.flight) plan.flight_events = options.flight_events.value_or(size_t{1} << 16);
  return plan;
}

Recorder::Recorder(Plan plan)
    : plan_(std::move(plan)),
      ring_(std::max(plan_.flight_events, plan_.record.empty() ? 1 : kLeastRing)) {
  if (!plan_.record.empty()) {
    path_ = CreateOwnFile(plan_.record, "trace");
    if (path_.empty()) {
      Warn({CannotWrite(plan_.record).message(), ". This process is not recorded."});
    }
  }
  const LockGuard lock(mutex_);
  writing_ = !path_.empty();
  WakeWriter();
}

std::string Recorder::TracePath() {
  const LockGuard lock(mutex_);
  return writing_ ? path_ : "";
}

void Recorder::EndStep() {
  const uint64_t end = ring_.end();
  if (end == end_after_step_) return;
  Add({.op = Op::kStep});
  end_after_step_ = end + 1;
}

void Recorder::KeepStack(uint64_t address, uint32_t stack) {
  const LockGuard lock(mutex_);
  live_stacks_[address] = stack;
}

uint32_t Recorder::TakeStack(uint64_t address) {
  const LockGuard lock(mutex_);
  const auto kept = live_stacks_.extract(address);
  return kept ? kept.mapped() : 0;
}

void Recorder::Flush(std::string explanation) {
  const LockGuard lock(mutex_);
  if (!explanation.empty()) explanation_ = std::move(explanation);
  if (!has_writer_ && explanation_.empty() && written_ == ring_.end()) return;
  WakeWriter();
  const uint64_t round = rounds_begun_ + 1;
  const auto is_done = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !writing_ || rounds_done_ >= round;
  };
  if (!changed_.wait_for(mutex_, kStallTimeout, is_done)) StopWriting(kStalled);
}

absl::StatusOr<std::string> Recorder::DumpFlight(std::string path, std::vector<Record> state,
                                                 std::string_view explanation) {
  const LockGuard one_dump(dumping_);
  if (disk_stalled_ && path.empty())
    return Error(FOREBAY_UNAVAILABLE, "%s has stalled", plan_.flight);
  Clock clock = clock_;
  clock.Calibrate();
  std::vector<Record> records;
  const uint64_t end = ring_.end();
  for (uint64_t index = end - std::min<uint64_t>(end, plan_.flight_events); index < end; ++index) {
    if (Record record; ring_.Get(index, record)) records.push_back(record);
  }
  {
    const LockGuard lock(mutex_);
    for (Record& record : state) {
      const auto kept = live_stacks_.find(record.address);
      record.stack = kept != live_stacks_.end() ? kept->second : 0;
      record.time = Ticks();
      records.push_back(record);
    }
  }

  Encoder encoder;
  encoder.AddNewNames();
  encoder.Add(records, clock);
  if (!explanation.empty()) encoder.Add({.op = Op::kExplanation}, explanation);
  encoder.Add({.op = Op::kEnd}, "");

  const bool is_default = path.empty();
  if (is_default) path = flight_path_;
  const auto task = std::make_shared<std::packaged_task<absl::StatusOr<std::string>()>>(
      [this, path, bytes = std::move(encoder)]() mutable {
        return ReplaceFile(path, plan_.flight, bytes);
      });
  std::future written = task->get_future();
  StartQuietThread([task] { (*task)(); }).detach();
  if (written.wait_for(kStallTimeout) != std::future_status::ready) {
    disk_stalled_ |= is_default;
    return Error(FOREBAY_UNAVAILABLE, "%s has stalled", is_default ? plan_.flight : path);
  }
  FOREBAY_ASSIGN_OR_RETURN(path, written.get());
  if (is_default) flight_path_ = path;
  return path;
}

// Add comes here when the ring is a quarter full, to wake the writer, and again if it fills up.
void Recorder::AwaitRoom(uint64_t index) noexcept {
  const Inside inside;
  const LockGuard lock(mutex_);
  WakeWriter();
  const auto has_room = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !writing_ || index < written_ + ring_.size();
  };
  if (!changed_.wait_for(mutex_, kStallTimeout, has_room)) StopWriting(kStalled);
}

void Recorder::WakeWriter() {
  if (!writing_) return;
  wake_requested_ = true;
  wake_index_ = written_ + ring_.size();
  changed_.notify_all();
  try {
    if (!std::exchange(has_writer_, true)) StartQuietThread([this] { Write(); }).detach();
  } catch (const std::exception&) {
    encoder_.MarkAsCut(path_);  // there is no writer to do it
    StopWriting("no thread could be started");
  }
}

// An idle writer ends, or a process whose main thread has called pthread_exit never would. The next
// record starts another.
bool Recorder::TryRetireWriter() {
  wake_index_ = written_;
  has_writer_ = wake_requested_ || ring_.end() != written_ || encoder_.size() > 0;
  return !has_writer_;
}

void Recorder::Write() {
  absl::Status status;
  try {
    status = WriteUntilIdle();
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("");  // a message would need memory
  }
  if (status.ok()) return;
  encoder_.MarkAsCut(path_);
  const LockGuard lock(mutex_);
  StopWriting(status.message().empty() ? "the host is out of memory" : status.message());
}

absl::Status Recorder::WriteUntilIdle() {
  const LockGuard lock(mutex_);
  const auto is_woken = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return wake_requested_; };
  for (int idle = 0; writing_; changed_.wait_for(mutex_, kPeriod, is_woken)) {
    ++rounds_begun_;
    wake_requested_ = false;
    const std::string explanation = std::exchange(explanation_, "");
    const uint64_t first = written_;
    const uint64_t end = ring_.end();
    idle = end == first ? idle + 1 : 0;
    {
      const UnlockGuard unlocked(mutex_);
      FOREBAY_RETURN_IF_ERROR(WriteNewRecords(first, end));
      if (!explanation.empty()) encoder_.Add({.op = Op::kExplanation}, explanation);
      if (encoder_.size() > 0) FOREBAY_RETURN_IF_ERROR(encoder_.AppendTo(path_, kMostUnwritten));
    }
    if (!writing_) break;
    ++rounds_done_;
    wake_index_ = written_ + (ring_.size() / 4);
    changed_.notify_all();
    if (idle >= kIdleRounds && TryRetireWriter()) return absl::OkStatus();
  }
  return absl::DeadlineExceededError(kStalled);  // the program gave up waiting for this thread
}

absl::Status Recorder::WriteNewRecords(uint64_t first, uint64_t end) {
  Clock clock = clock_;
  clock.Calibrate();
  std::array<Record, kBatch> batch;
  while (first < end) {
    const size_t claimed = std::min<uint64_t>(kBatch, end - first);
    size_t count = 0;
    while (count < claimed && ring_.Get(first + count, batch[count])) ++count;
    encoder_.AddNewNames();
    encoder_.Add(std::span(batch).first(count), clock);
    if (encoder_.size() >= kWriteBytes) {
      FOREBAY_RETURN_IF_ERROR(encoder_.AppendTo(path_, kMostUnwritten));
    }

    const LockGuard lock(mutex_);
    written_ = first += count;
    if (!writing_) return absl::DeadlineExceededError(kStalled);
    // Waking a thread for each batch would cost more than the batch.
    if (count < claimed || written_ % (ring_.size() / 4) < kBatch) changed_.notify_all();
    // The next record has been claimed, and is not yet put.
    if (count < claimed) changed_.wait_for(mutex_, kWaitForPut);
  }
  return absl::OkStatus();
}

// The warning comes first, since a process that is exiting waits only until the writing stops.
void Recorder::StopWriting(absl::string_view cause) {
  if (writing_) Warn({cause, ", so the recording is cut short. The program goes on."});
  writing_ = false;
  wake_index_ = UINT64_MAX;
  changed_.notify_all();
}

}  // namespace forebay::recording
