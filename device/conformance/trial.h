// What a rule is written with. The first thing that goes wrong ends the rule's process, from any
// thread, since a device that has broken one promise may hang in the cleaning up.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "device/conformance/channel.h"
#include "device/conformance/subject.h"

// FOREBAY_RULE("what holds") { ... } defines a rule, whose body is a member of a Trial.
#define FOREBAY_RULE(name) FOREBAY_DEFINE_RULE(FOREBAY_JOIN(Rule, __COUNTER__), name, 1)
// Two processes run the body, and each asks is_second().
#define FOREBAY_RULE_FOR_TWO(name) FOREBAY_DEFINE_RULE(FOREBAY_JOIN(Rule, __COUNTER__), name, 2)
#define FOREBAY_DEFINE_RULE(Class, name, processes)                                               \
  class Class final : public Trial {                                                              \
    void Run() override;                                                                          \
    [[maybe_unused]] static inline const bool kAdded = AddRule<Class>(name, __FILE__, processes); \
  };                                                                                              \
  void Class::Run()

#define REQUIRE(...) ::forebay::conformance::Require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)

namespace forebay::conformance {

using Place = std::source_location;

[[noreturn]] void Fail(const std::string& what);
[[noreturn]] void Skip(const char* reason);
[[noreturn]] void Skip(const absl::Status& reason);

void Require(bool holds, const char* condition, Place place = Place::current());

void Must(const absl::Status& status, Place place = Place::current());
template <class T>
T Must(absl::StatusOr<T> result, Place place = Place::current()) {
  Must(result.status(), place);
  return *std::move(result);
}

// With that code, and that text in its message.
void MustFail(const absl::Status& status, forebay_status code, const std::string& text,
              Place place = Place::current());
template <class T>
void MustFail(const absl::StatusOr<T>& result, forebay_status code, const std::string& text,
              Place place = Place::current()) {
  MustFail(result.status(), code, text, place);
}

// A capability, or else the rule is skipped.
template <class Capability>
Capability& Need(const absl::StatusOr<Capability*>& answer) {
  if (!answer.ok()) Skip(answer.status());
  return **answer;
}

// A process's place in the running of a rule.
struct Seat {
  std::chrono::seconds patience{};
  int socket = -1;  // to the other process
  bool is_second = false;
};

// One run of a rule. What the helpers make is cleaned up after it.
class Trial {
 public:
  virtual ~Trial() = default;

  // Returns why the rule was skipped, if it was.
  std::optional<std::string> Conduct(Subject& subject, Seat seat);

 protected:
  using Bytes = std::vector<uint8_t>;

  static Bytes Read(Device& device, Range range, Stream stream);

  Backend& backend() { return subject_->backend(); }
  Device& device() { return subject_->device(); }
  // Null unless the device has peers, and there is another.
  Device* Peer();
  Device& NeedPeer();
  bool is_second() const { return seat_.is_second; }
  Channel partner() const { return Channel(seat_.socket); }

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
  std::optional<bool> IsIdle(Stream stream);  // empty if the device cannot tell
  bool Eventually(const std::function<bool()>& condition);
  bool Completes(Event event);
  bool StaysPending(Event event);

 private:
  virtual void Run() = 0;
  void CleanUp();

  Subject* subject_ = nullptr;
  Seat seat_;
  std::vector<Stream> streams_;
  std::vector<Event> events_;
  std::vector<Range> allocations_;
  std::vector<Range> reservations_;
  Stream held_ = nullptr;
  bool held_is_destroyed_ = false;
  bool violations_allowed_ = false;
};

struct Rule {
  const char* name;
  const char* file;
  int processes;
  std::unique_ptr<Trial> (*make)();
};

std::vector<Rule>& AllRules();

template <class Class>
bool AddRule(const char* name, const char* file, int processes) noexcept {
  AllRules().push_back({name, file, processes,
                        []() -> std::unique_ptr<Trial> { return std::make_unique<Class>(); }});
  return true;
}

}  // namespace forebay::conformance
