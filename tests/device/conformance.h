// The rules that every device keeps. To run them on a device, link forebay_conformance and write:
//
//   INSTANTIATE_TEST_SUITE_P(Mine, Conformance, testing::Values(Candidate{...}), NameOf);
//
// They assume nothing that a real, shared GPU would not give, and never misuse a handle.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "device/device.h"
#include "tests/device/range.h"

// In a rule: declares `name` as the capability, or skips the rule with the reason.
#define SKIP_WITHOUT(name, capability)                                       \
  const auto name##_answer = device().capability();                          \
  if (!name##_answer.ok()) GTEST_SKIP() << name##_answer.status().message(); \
  [[maybe_unused]] auto& name = **name##_answer

namespace forebay::test {

// A back end under test; the rules use its device 0. The defaults suit a device that runs by
// itself.
class Subject {
 public:
  explicit Subject(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}
  virtual ~Subject() = default;

  Backend& backend() { return *backend_; }

  // Keeps the stream busy until Release, by a callback that blocks. One stream is held at a time.
  virtual void Hold(Device& device, Stream stream);
  // `destroyed` says that the stream's handle is no longer valid.
  virtual void Release(Device& device, Stream stream, bool destroyed);
  // Gives queued work a moment in which to run.
  virtual void LetTimePass();
  // Breaches of the driver's rules, if the subject can see them. There must be none.
  virtual std::vector<std::string> Violations() { return {}; }

 private:
  // Outlive the back end, which may still be running the callback.
  std::promise<void> release_;
  std::future<void> released_;
  std::unique_ptr<Backend> backend_;
};

// Whether a capability must be there. kUnknown is for real hardware, where either answer conforms.
enum class Has { kNo, kYes, kUnknown };

struct Candidate {
  std::string name;  // letters, digits and underscores
  // Called for each rule. FOREBAY_UNAVAILABLE from its DeviceCount skips the rule, with the reason.
  std::function<std::unique_ptr<Subject>()> make;
  Has copies = Has::kUnknown;
  Has device_events = Has::kUnknown;
  Has virtual_memory = Has::kUnknown;
  Has graphs = Has::kUnknown;
  Has peers = Has::kUnknown;
  Has sharing = Has::kUnknown;
  Has pinned_memory = Has::kUnknown;
  Has managed_memory = Has::kUnknown;
};

inline void PrintTo(const Candidate& candidate, std::ostream* out) { *out << candidate.name; }
inline std::string NameOf(const testing::TestParamInfo<Candidate>& info) { return info.param.name; }

// What the helpers make is cleaned up after the rule.
class Conformance : public testing::TestWithParam<Candidate> {
 protected:
  void SetUp() override;
  void TearDown() override;

  using Bytes = std::vector<uint8_t>;

  static Bytes Read(Device& device, Range range, Stream stream);

  Backend& backend() { return subject_->backend(); }
  Device& device() { return *device_; }

  Range NewMemory(size_t bytes);
  // Of one page. The rule must leave nothing mapped in it.
  Range NewReservation();
  // Maps that handle or a new one, sets the access, and releases the handle.
  void MapPage(Range range, std::optional<VirtualMemory::Handle> handle = {});
  // The device, and its other kinds of memory.
  std::vector<MemorySource*> Sources();
  Stream NewStream(int priority = 0);
  Event NewEvent();
  Event Recorded(Stream stream);
  void Destroy(Stream stream);
  // For a rule that breaks the driver's on purpose.
  void AllowViolations() { violations_allowed_ = true; }

  // On a real GPU, allocating, freeing and copying from or to the host may wait for a held stream,
  // and so may callbacks on other streams. So no rule does those meanwhile.
  void Hold(Stream stream);
  void Release();

  // These poll, and never make the host wait for the device.
  bool Eventually(const std::function<bool()>& condition);
  bool Completes(Event event);
  bool StaysPending(Event event);

 private:
  std::unique_ptr<Subject> subject_;
  Device* device_ = nullptr;
  std::vector<Stream> streams_;
  std::vector<Event> events_;
  std::vector<Range> allocations_;
  std::vector<Range> reservations_;
  Stream held_ = nullptr;
  bool held_is_destroyed_ = false;
  bool violations_allowed_ = false;
};

}  // namespace forebay::test
