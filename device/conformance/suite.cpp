#include "device/conformance/suite.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "device/conformance/trial.h"
#include "device/descriptor.h"

namespace forebay::conformance {
namespace {

using emulation::Descriptor;
using emulation::SystemError;

// A process of a rule tells its parent one thing: a Verdict::Kind and a reason, or else a status
// and a message if there is no device to try. No status has a letter's number.
int to_parent = -1;

void Tell(char kind, const std::string& text) {
  const std::string message = (kind + text).substr(0, PIPE_BUF - 1);  // so that it arrives whole
  std::ignore = write(to_parent, message.c_str(), message.size() + 1);
}

// NOLINTBEGIN(concurrency-mt-unsafe): a new child has one thread, and a parent never has more
[[noreturn]] void BeChild(const Plan& plan, const Rule& rule, Seat seat) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // what a driver prints must not get into the report
  try {
    const absl::StatusOr<std::unique_ptr<Subject>> subject = plan.make_subject();
    if (!subject.ok()) {
      Tell(static_cast<char>(CodeOf(subject.status())), std::string(subject.status().message()));
      std::_Exit(EXIT_SUCCESS);
    }
    const std::optional<std::string> skipped = rule.make()->Conduct(**subject, seat);
    Tell(static_cast<char>(skipped ? Verdict::Kind::kSkipped : Verdict::Kind::kPassed),
         skipped.value_or(""));
  } catch (const std::exception& error) {
    Fail(error.what());
  }
  std::exit(EXIT_SUCCESS);  // in full, since a driver's handlers and a sanitizer have their say
}

std::string DescribeEnd(int status) {
  if (WIFSIGNALED(status)) {
    return absl::StrFormat("crash: signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
  }
  return absl::StrFormat("its process exited with status %d", WEXITSTATUS(status));
}
// NOLINTEND(concurrency-mt-unsafe)

// All that the children say. False if they have not ended in time.
bool Listen(const Descriptor& pipe, std::chrono::milliseconds time, std::string& heard) {
  std::array<char, PIPE_BUF> buffer{};
  pollfd ready{.fd = pipe.get(), .events = POLLIN, .revents = 0};
  const auto timeout = static_cast<int>(std::min<int64_t>(time.count(), INT_MAX));
  while (TEMP_FAILURE_RETRY(poll(&ready, 1, timeout)) > 0) {
    const ssize_t size = TEMP_FAILURE_RETRY(read(pipe.get(), buffer.data(), buffer.size()));
    if (size <= 0) return true;
    heard.append(buffer.data(), size);
  }
  return false;
}

struct Children {
  Descriptor pipe;
  std::vector<pid_t> ids;  // -1 for one that did not start
};

absl::StatusOr<Children> Start(const Plan& plan, const Rule& rule) {
  std::array<int, 2> pipe{};
  std::array<int, 2> sockets{};
  if (pipe2(pipe.data(), O_CLOEXEC) != 0 ||
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    return SystemError(FOREBAY_UNAVAILABLE, "cannot connect a rule's processes");
  }
  std::signal(SIGCHLD, SIG_DFL);  // if ignored, it would take a child's exit status with it
  std::fflush(nullptr);
  std::vector<pid_t> ids;
  for (int place = 0; place < rule.processes; ++place) {
    if (ids.emplace_back(fork()) != 0) continue;
    to_parent = pipe[1];
    close(sockets[1 - place]);
    BeChild(plan, rule,
            {.patience = plan.patience, .socket = sockets[place], .is_second = place == 1});
  }
  for (const int end : {pipe[1], sockets[0], sockets[1]}) close(end);
  return Children{*Descriptor::Adopt(pipe[0], "pipe2"), std::move(ids)};
}

absl::StatusOr<Verdict> RunRule(const Plan& plan, const Rule& rule) {
  FOREBAY_ASSIGN_OR_RETURN(const Children children, Start(plan, rule));
  std::string heard;
  const std::chrono::seconds time = 3 * plan.patience;
  const bool hung = !Listen(children.pipe, time, heard);
  int bad_end = 0;
  for (const pid_t child : children.ids) {
    if (child < 0) return Error(FOREBAY_UNAVAILABLE, "cannot start a process for a rule");
    if (hung) kill(child, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (bad_end == 0) bad_end = status;
  }

  using enum Verdict::Kind;
  Verdict verdict{rule.name, kPassed, ""};
  int reports = 0;
  for (size_t at = 0; at < heard.size(); at += std::strlen(&heard[at]) + 1, ++reports) {
    const auto kind = static_cast<Verdict::Kind>(heard[at]);
    const std::string reason = &heard[at + 1];
    if (kind == kPassed) continue;
    if (kind != kSkipped && kind != kFailed) {
      return MakeError(static_cast<forebay_status>(heard[at]), reason);
    }
    if (verdict.kind != kFailed) verdict = {rule.name, kind, reason};
  }
  // After a crash, the other process can only say that it was left alone.
  if (!hung && bad_end != 0) return Verdict{rule.name, kFailed, DescribeEnd(bad_end)};
  if (verdict.kind == kFailed) return verdict;
  if (hung)
    return Verdict{rule.name, kFailed, absl::StrFormat("hang: no end in %d s", time.count())};
  if (reports < rule.processes) return Verdict{rule.name, kFailed, "its process exited early"};
  return verdict;
}

}  // namespace

void Fail(const std::string& what) {
  Tell(static_cast<char>(Verdict::Kind::kFailed), what);
  std::_Exit(EXIT_SUCCESS);
}

absl::StatusOr<std::vector<Verdict>> RunSuite(const Plan& plan,
                                              const std::function<void(double share)>& progress) {
  std::vector<Rule> rules = AllRules();
  std::erase_if(rules, [&](const Rule& rule) { return !absl::StrContains(rule.name, plan.only); });
  if (rules.empty()) {
    return Error(FOREBAY_INVALID_ARGUMENT, "no rule has \"%s\" in its name",
                 absl::CHexEscape(plan.only));
  }
  // The core's come first, since the others build on them.
  std::ranges::stable_partition(
      rules, [](const Rule& rule) { return absl::StrContains(rule.file, "rules_core"); });
  std::vector<Verdict> verdicts;
  for (const Rule& rule : rules) {
    if (progress)
      progress(static_cast<double>(verdicts.size()) / static_cast<double>(rules.size()));
    FOREBAY_ASSIGN_OR_RETURN(Verdict verdict, RunRule(plan, rule));
    verdicts.push_back(std::move(verdict));
  }
  return verdicts;
}

}  // namespace forebay::conformance
