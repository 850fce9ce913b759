// One process's records of allocations and frees, for a trace file and for the flight recorder.
//
// An allocation cannot afford a lock or a write to a file. So the program's threads only put
// records in a ring, and a thread of the recorder's own, the writer, appends them to the trace
// file. The flight recorder is the ring as it stands, which DumpFlight saves.
//
// While there is a trace file, no record is overwritten before the writer has read it. With a ring
// of 65,536 records that the writer has just emptied, record 16,384 wakes the writer early, and
// record 65,536 waits for it. If the disk keeps it waiting for five seconds, the trace ends there
// and the program goes on.
#pragma once

#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "allocator/base/mutex.h"
#include "allocator/record/clock.h"
#include "allocator/record/encoder.h"
#include "allocator/record/ring.h"
#include "policies/options.h"

namespace forebay::recording {

// Thread-safe, and never destroyed.
class Recorder {
 public:
  struct Plan {
    std::string record;  // this and `flight` are prefixes of absolute paths, or empty
    std::string flight;
    size_t flight_events = 0;
    Stacks stacks = Stacks::kOff;
  };

  // FOREBAY_BAD_OPTION if a folder is missing or read-only.
  static absl::StatusOr<Plan> MakePlan(const Options& options);

  explicit Recorder(Plan plan);

  const Plan& plan() const { return plan_; }
  std::string TracePath();  // empty if there is no trace file, or it has been cut short
  bool has_flight() const { return !plan_.flight.empty(); }
  bool keeps_stacks() const { return has_flight() && plan_.stacks != Stacks::kOff; }

  [[gnu::always_inline]] void Add(Record record) {
    const uint64_t index = ring_.Claim();
    record.time = timestamper_.TimeOf(index);
    if (index >= wake_index_) [[unlikely]] {
      AwaitRoom(index);
    }
    ring_.Put(index, record);
  }

  // An idle server may end step after step with nothing in them. Those are left out, or they would
  // push the history out of the ring.
  void EndStep();

  // A block may outlive its record in the ring, so the flight recorder keeps its stack apart.
  void KeepStack(uint64_t address, uint32_t stack);
  uint32_t TakeStack(uint64_t address);

  // Returns when the trace file has all records so far, followed by the explanation of a failed
  // allocation, if one is given.
  void Flush(std::string explanation = "");

  // Replaces the file with the ring's records, followed by `state`, which lists the live blocks. An
  // empty path means this process's file under the plan's prefix. Returns the path.
  absl::StatusOr<std::string> DumpFlight(std::string path, std::vector<Record> state,
                                         std::string_view explanation);

 private:
  void AwaitRoom(uint64_t index) noexcept;
  void Write();
  // A failure of either ends the recording.
  absl::Status WriteUntilIdle();
  absl::Status WriteNewRecords(uint64_t first, uint64_t end);

  void WakeWriter() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TryRetireWriter() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StopWriting(absl::string_view cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Plan plan_;
  const Clock clock_;
  Ring ring_;
  // A record with this index or a later one wakes the writer, and waits if the ring is full.
  alignas(64) std::atomic<uint64_t> wake_index_{UINT64_MAX};
  Timestamper timestamper_;
  std::atomic<uint64_t> end_after_step_{0};

  alignas(64) Mutex mutex_;
  CondVar changed_;
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;  // there is a trace file, and it has not failed
  bool has_writer_ ABSL_GUARDED_BY(mutex_) = false;
  bool wake_requested_ ABSL_GUARDED_BY(mutex_) = false;
  uint64_t written_ ABSL_GUARDED_BY(mutex_) = 0;  // records; only the writer changes it
  // In a round the writer appends all the records that there were when it began.
  uint64_t rounds_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t rounds_done_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string explanation_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint64_t, uint32_t> live_stacks_ ABSL_GUARDED_BY(mutex_);

  std::string path_;  // set once, before there is a writer
  Encoder encoder_;   // only the writer uses it, so it needs no lock

  Mutex dumping_ ABSL_ACQUIRED_BEFORE(mutex_);
  bool disk_stalled_ ABSL_GUARDED_BY(dumping_) = false;
  std::string flight_path_ ABSL_GUARDED_BY(dumping_);  // from the first dump on
};

}  // namespace forebay::recording
