// The rules that every device keeps, and the running of them. They assume nothing that a real,
// shared GPU would not give, and never misuse a handle.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "device/conformance/subject.h"

namespace forebay::conformance {

struct Plan {
  // Called in each process. An error ends the whole run.
  std::function<absl::StatusOr<std::unique_ptr<Subject>>()> make_subject;
  std::string only;                   // rules whose names have this in them
  std::chrono::seconds patience{60};  // for one thing to happen; a rule gets three times as long
};

struct Verdict {
  enum class Kind : char { kPassed = 'P', kSkipped = 'S', kFailed = 'F' };

  std::string rule;
  Kind kind = Kind::kPassed;
  std::string reason;
};

inline const char* NameOf(Verdict::Kind kind) {
  if (kind == Verdict::Kind::kPassed) return "passed";
  return kind == Verdict::Kind::kSkipped ? "skipped" : "failed";
}

// Each rule runs in a process of its own, so that a crash or a hang fails only that rule. The
// caller has one thread, and has started no driver. `progress` is told the share that is done.
absl::StatusOr<std::vector<Verdict>> RunSuite(
    const Plan& plan, const std::function<void(double share)>& progress = {});

}  // namespace forebay::conformance
