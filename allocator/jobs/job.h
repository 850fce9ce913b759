// This process's use of one GPU, among the other jobs on it. docs/jobs.md is the user's view.
//
//   Job ---- Endpoint   answers them, from the GPU's first pool on
//       `--- OtherJobs  calls them, for an Asker that a request makes when it has run out
#pragma once

#include "allocator/jobs/asker.h"
#include "policies/options.h"
#include "stats/shortage.h"

namespace forebay {

inline std::string JobsFolderOf(const Options& options) {
  return options.jobs_folder.value_or("/tmp");
}

// Thread-safe. It does nothing for a device that has no UUID.
class Job {
 public:
  explicit Job(std::string gpu) : gpu_(std::move(gpu)) {}

  // Only the first call counts. If there can be no endpoint, the program runs without one.
  void Start(const Options& options, std::unique_ptr<JobMemory> memory);
  // A named pool has yield_cache=on, whatever the device has.
  void NoteYieldingPool();

  // Asks the other jobs, and goes on retrying for up to `wait`, since live memory may be freed too.
  // Returns whether a retry succeeded.
  bool MakeRoom(const Demand& demand, std::chrono::milliseconds wait = {});
  // The same for a caller that may come before Start, such as the making of a context.
  bool MakeRoom(const Demand& demand, std::chrono::milliseconds wait, const Options& options);

  // For the message of a request that has failed.
  JobsOnGpu DescribeOthers();

 private:
  std::shared_ptr<OtherJobs> OthersFor(const Options& options) const;
  std::shared_ptr<OtherJobs> others() const;
  bool AskAndWait(OtherJobs* others, const Demand& demand, std::chrono::milliseconds wait);

  const std::string gpu_;
  const std::shared_ptr<JobState> state_ = std::make_shared<JobState>();
  mutable Mutex mutex_;
  bool is_started_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_yielding_pool_ ABSL_GUARDED_BY(mutex_) = false;
  const Endpoint* endpoint_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::shared_ptr<OtherJobs> others_ ABSL_GUARDED_BY(mutex_);  // null if it does not cooperate
  std::string why_no_endpoint_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace forebay
