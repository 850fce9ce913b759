// Reads an input as a trace file: as it is, gzipped, and spelled in other ways that mean the same.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "tests/fuzz/fuzz.h"
#include "trace/reader.h"

namespace forebay::fuzz {
namespace {

// Low enough for small inputs to reach.
constexpr TraceLimits kLimits{
    .line_bytes = 1024, .lines = 1024, .text_bytes = 1 << 20, .streams = 4};

// One file in memory holds each text in turn.
int File() {
  static const int file = memfd_create("trace", 0);
  return file;
}

std::string Path() { return absl::StrCat("/proc/self/fd/", File()); }

absl::StatusOr<Trace> Read(absl::string_view bytes) {
  FUZZ_CHECK(ftruncate(File(), std::ssize(bytes)) == 0);
  FUZZ_CHECK(pwrite(File(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return ReadTrace(Path(), {.limits = kLimits});
}

std::string Gzip(std::string text) {
  constexpr int kSmallestGzipWindow = 16 + 9;
  z_stream stream{};
  FUZZ_CHECK(deflateInit2(&stream, 1, Z_DEFLATED, kSmallestGzipWindow, 1, Z_DEFAULT_STRATEGY) ==
             Z_OK);
  std::string packed(deflateBound(&stream, text.size()) + 64, '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  FUZZ_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

bool AreSame(const absl::StatusOr<Trace>& a, const absl::StatusOr<Trace>& b) {
  if (!a.ok() || !b.ok()) return a.status() == b.status();
  return a->events == b->events && a->lines == b->lines;
}

// "path:line: cause"
void CheckRefusal(const absl::Status& status) {
  absl::string_view message = status.message();
  FUZZ_CHECK(CodeOf(status) == FOREBAY_INVALID_ARGUMENT && IsPlainLine(message));
  FUZZ_CHECK(absl::ConsumePrefix(&message, Path() + ":") && !absl::StartsWith(message, "0"));
  const size_t digits = message.find_first_not_of("0123456789");
  FUZZ_CHECK(digits > 0 && digits + 2 < message.size() && message.substr(digits, 2) == ": ");
}

// A player indexes by slot and stream unchecked, and the command reports the totals.
void CheckPlayable(const Trace& trace) {
  std::vector<const TraceEvent*> live(trace.slots);
  Trace counted;
  uint64_t live_bytes = 0;
  for (const TraceEvent& event : trace.events) {
    counted.steps += event.op == TraceOp::kStep;
    if (event.op == TraceOp::kStep || event.op == TraceOp::kSync) continue;
    FUZZ_CHECK(event.slot < trace.slots && event.stream < trace.streams);
    const TraceEvent*& alloc = live[event.slot];
    FUZZ_CHECK((alloc == nullptr) == (event.op == TraceOp::kAlloc));
    if (event.op == TraceOp::kAlloc) {
      FUZZ_CHECK(event.bytes > 0 && event.bytes <= kLimits.live_bytes - live_bytes);
      alloc = &event;
      live_bytes += event.bytes;
      counted.peak_live_bytes = std::max(counted.peak_live_bytes, live_bytes);
      ++counted.allocations;
    } else if (event.op == TraceOp::kFree) {
      FUZZ_CHECK(event.bytes == alloc->bytes && event.stream == alloc->stream);
      alloc = nullptr;
      live_bytes -= event.bytes;
    }
  }
  FUZZ_CHECK(trace.allocations == counted.allocations && trace.allocations > 0);
  FUZZ_CHECK(trace.steps == counted.steps && trace.peak_live_bytes == counted.peak_live_bytes);
  FUZZ_CHECK(trace.streams <= kLimits.streams && trace.steady_from < trace.events.size());
  FUZZ_CHECK(trace.lines.size() == trace.events.size());
  FUZZ_CHECK(std::ranges::adjacent_find(trace.lines, std::greater_equal()) == trace.lines.end());
}

std::string Spell(const Trace& trace) {
  std::string text = "op,id,bytes,stream\n";
  for (const auto& [op, stream, slot, bytes] : trace.events) {
    if (op == TraceOp::kAlloc) absl::StrAppend(&text, "alloc,", slot, ",", bytes, ",", stream);
    if (op == TraceOp::kFree) absl::StrAppend(&text, "free,", slot, ",,");
    if (op == TraceOp::kUse) absl::StrAppend(&text, "use,", slot, ",,", stream);
    if (op == TraceOp::kSync) text += "sync,,,";
    if (op == TraceOp::kStep) text += "step,,,";
    text += '\n';
  }
  return text;
}

std::string WithCrLf(absl::string_view text) {
  std::string other;
  char last = '\0';
  for (const char c : text) {
    if (c == '\n' && last != '\r') other += '\r';
    other += last = c;
  }
  return other;
}

void CheckInput(const std::string& input) {
  const absl::StatusOr<Trace> trace = Read(input);
  if (trace.ok()) {
    CheckPlayable(*trace);
    const absl::StatusOr<Trace> again = Read(Spell(*trace));
    FUZZ_CHECK(again.ok() && again->events == trace->events);
  } else {
    CheckRefusal(trace.status());
  }
  if (absl::StartsWith(input, "\x1F\x8B")) return;

  FUZZ_CHECK(AreSame(Read(WithCrLf(input)), trace));
  const std::string packed = Gzip(input);
  FUZZ_CHECK(AreSame(Read(packed), trace));
  if (!trace.ok()) return;
  // Damaged gzip data never passes for another trace.
  const size_t place = trace->peak_live_bytes % packed.size();
  FUZZ_CHECK(!Read(packed.substr(0, place)).ok());
  std::string flipped = packed;
  flipped[place] ^= 1;
  const absl::StatusOr<Trace> damaged = Read(flipped);
  FUZZ_CHECK(!damaged.ok() || AreSame(damaged, trace) || place < 2);
}

}  // namespace
}  // namespace forebay::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  forebay::fuzz::CheckInput({data, data + size});
  return 0;
}
