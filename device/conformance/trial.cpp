#include "device/conformance/trial.h"

#include <stdexcept>
#include <string_view>

#include "absl/strings/match.h"

namespace forebay::conformance {
namespace {

struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};

[[noreturn]] void FailAt(Place place, const std::string& what) {
  const std::string file = place.file_name();
  Fail(absl::StrFormat("%s (%s:%d)", what, file.substr(file.rfind('/') + 1), place.line()));
}

}  // namespace

void Skip(const char* reason) { throw Skipped(reason); }
void Skip(const absl::Status& reason) { throw Skipped(std::string(reason.message())); }

void Require(bool holds, const char* condition, Place place) {
  if (!holds) FailAt(place, absl::StrFormat("it is not so that %s", condition));
}

void Must(const absl::Status& status, Place place) {
  if (!status.ok()) FailAt(place, std::string(status.message()));
}

void MustFail(const absl::Status& status, forebay_status code, const std::string& text,
              Place place) {
  if (status.ok()) FailAt(place, "a call succeeded that should have failed");
  if (CodeOf(status) == code && absl::StrContains(status.message(), text)) return;
  FailAt(place,
         absl::StrFormat("a call should have failed with status %d and \"%s\", and gave %d: %s",
                         code, text, CodeOf(status), status.message()));
}

std::vector<Rule>& AllRules() {
  static std::vector<Rule> rules;
  return rules;
}

std::optional<std::string> Trial::Conduct(Subject& subject, Seat seat) {
  subject_ = &subject;
  seat_ = seat;
  std::optional<std::string> skipped;
  try {
    Run();
  } catch (const Skipped& reason) {
    skipped = reason.what();
  }
  CleanUp();
  return skipped;
}

void Trial::CleanUp() {
  if (held_ != nullptr) Release();
  Must(device().Synchronize());
  for (const Range memory : allocations_) Must(device().Free(memory));
  for (const Range range : reservations_) Must(Must(device().virtual_memory())->Unreserve(range));
  for (Event event : events_) Must(device().DestroyEvent(event));
  for (Stream stream : streams_) Must(device().DestroyStream(stream));
  const std::vector<std::string> violations = subject_->Violations();
  if (!violations.empty() && !violations_allowed_) Fail(violations.front());
}

Trial::Bytes Trial::Read(Device& device, Range range, Stream stream) {
  Bytes bytes(range.size());
  Must(Must(device.copies())->CopyToHost(bytes.data(), range.begin, bytes.size(), stream));
  Must(device.SynchronizeStream(stream));
  return bytes;
}

Device* Trial::Peer() {
  if (!device().peers().ok() || Must(backend().DeviceCount()) < 2) return nullptr;
  return Must(backend().Open(device().traits().ordinal == 0 ? 1 : 0));
}

Device& Trial::NeedPeer() {
  if (Peer() == nullptr) Skip("there is no second device");
  return *Peer();
}

Range Trial::NewMemory(size_t bytes) {
  const Address begin = Must(device().Allocate(bytes));
  return allocations_.emplace_back(At(begin, bytes));
}

Range Trial::NewReservation() {
  const size_t page = device().traits().granularity;
  return reservations_.emplace_back(At(Must(Must(device().virtual_memory())->Reserve(page)), page));
}

void Trial::MapPage(Range range, std::optional<VirtualMemory::Handle> handle) {
  VirtualMemory& pages = *Must(device().virtual_memory());
  if (!handle) handle = Must(pages.Create(range.size()));
  Must(pages.Map(range, *handle));
  Must(pages.SetAccess(range));
  Must(pages.Release(*handle));
}

std::vector<MemorySource*> Trial::Sources() {
  std::vector<MemorySource*> sources = {&device()};
  for (const auto& other : {device().pinned_memory(), device().managed_memory()}) {
    if (other.ok()) sources.push_back(*other);
  }
  return sources;
}

Stream Trial::NewStream(int priority) {
  return streams_.emplace_back(Must(device().CreateStream(priority)));
}

Event Trial::NewEvent() { return events_.emplace_back(Must(device().CreateEvent())); }

Event Trial::Recorded(Stream stream) {
  Event event = NewEvent();
  Must(device().RecordEvent(event, stream));
  return event;
}

void Trial::Destroy(Stream stream) {
  Must(device().DestroyStream(stream));
  std::erase(streams_, stream);
  if (stream == held_) held_is_destroyed_ = true;
}

void Trial::Hold(Stream stream) {
  held_ = stream;
  subject_->Hold(stream, seat_.patience);
}

void Trial::Release() { subject_->Release(std::exchange(held_, nullptr), held_is_destroyed_); }

std::optional<bool> Trial::IsIdle(Stream stream) {
  const absl::StatusOr<bool> idle = device().QueryStream(stream);
  if (CodeOf(idle.status()) == FOREBAY_UNIMPLEMENTED) return std::nullopt;
  return Must(idle);
}

bool Trial::Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + seat_.patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    subject_->LetTimePass();
  }
  return true;
}

bool Trial::Completes(Event event) {
  return Eventually([&] { return Must(device().QueryEvent(event)); });
}

bool Trial::StaysPending(Event event) {
  for (int look = 0; look < 10; ++look) {
    subject_->LetTimePass();
    if (Must(device().QueryEvent(event))) return false;
  }
  return true;
}

}  // namespace forebay::conformance
