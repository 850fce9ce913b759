#include "tools/analysis/report/devices.h"

#include <algorithm>
#include <functional>
#include <span>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "policies/units.h"
#include "tools/analysis/failure.h"
#include "tools/analysis/report/diagnosis.h"
#include "tools/analysis/report/growth.h"
#include "tools/analysis/report/holders.h"
#include "tools/analysis/wording.h"

namespace forebay::report {
namespace {

using Peers = std::vector<const DeviceSummary*>;

bool SpansFiles(const std::vector<DeviceSummary>& devices) {
  return std::ranges::any_of(devices, [&](auto& each) { return each.path != devices[0].path; });
}

// Those that did not fail show best what is normal.
Peers PeersOf(const std::vector<DeviceSummary>& devices) {
  Peers peers;
  for (const DeviceSummary& each : std::span(devices).subspan(1)) {
    if (each.error.empty() && AreOfOneKind(each, devices[0])) peers.push_back(&each);
  }
  const auto failed = [](const DeviceSummary* peer) { return peer->ends_at_failure; };
  if (!std::ranges::all_of(peers, failed)) std::erase_if(peers, failed);
  // A rank often leaves a little on device 0, which is no peer of the devices that do the work.
  const auto is_beside_a_busier = [&](const DeviceSummary* peer) {
    return SpansFiles(devices) && std::ranges::any_of(devices, [&](const DeviceSummary& other) {
             return other.path == peer->path && other.needed_bytes / 4 > peer->needed_bytes;
           });
  };
  std::erase_if(peers, is_beside_a_busier);
  return peers;
}

uint64_t MedianOver(const Peers& peers, const std::function<uint64_t(const DeviceSummary&)>& of) {
  std::vector<uint64_t> values;
  for (const DeviceSummary* peer : peers) values.push_back(of(*peer));
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Empty unless one holder has a good part of the `excess`.
std::string NameTheDifference(const DeviceSummary& lead, const Peers& peers, uint64_t excess) {
  std::string sentence;
  uint64_t largest = excess / 10;
  for (const auto& holder : lead.holders) {
    const uint64_t usual = MedianOver(peers, [&](const DeviceSummary& peer) {
      const auto found = peer.holders.find(holder.first);
      return found != peer.holders.end() ? found->second : 0;
    });
    if (holder.second <= usual + largest) continue;
    largest = holder.second - usual;
    sentence = absl::StrFormat("The largest difference is in %s: %s, against %s.", holder.first,
                               FormatSize(holder.second), usual > 0 ? FormatSize(usual) : "none");
  }
  return sentence;
}

void CompareWithPeers(const DeviceSummary& lead, const Peers& peers,
                      std::vector<std::string>& text) {
  const uint64_t usual = MedianOver(peers, &DeviceSummary::needed_bytes);
  text.push_back(absl::StrFormat("This one needed %s%s, against %s on %s.",
                                 lead.ends_at_failure ? "at least " : "",
                                 FormatSize(lead.needed_bytes), FormatSize(usual),
                                 peers.size() == 1 ? "the other" : "the median of the others"));
  const uint64_t grown = MedianOver(peers, &DeviceSummary::grown_bytes);
  if (lead.grown_bytes / 2 > grown && lead.grown_bytes >= lead.needed_bytes / 100) {
    text.push_back(absl::StrFormat("It grew by %s from step to step, against %s.",
                                   FormatSize(lead.grown_bytes),
                                   grown > 0 ? FormatSize(grown) : "nothing"));
  }
  if (lead.room_bytes < usual && lead.room_bytes && !peers[0]->ends_at_failure) {
    text.push_back(absl::StrCat("It had room for only ", FormatSize(*lead.room_bytes),
                                ", so its device is smaller, or something else holds part of it."));
  }
  if (lead.needed_bytes <= usual) return;
  const std::string difference = NameTheDifference(lead, peers, lead.needed_bytes - usual);
  if (!difference.empty()) text.push_back(difference);
}

std::string OutcomeOf(const DeviceSummary& device) {
  if (!device.error.empty()) return "Not read: " + device.error;
  if (!device.failed_request_bytes) return "No failure";
  return absl::StrCat("A request for ", FormatSize(*device.failed_request_bytes), " failed",
                      device.ends_at_failure ? "" : ", and it went on");
}

}  // namespace

DeviceSummary Summarize(const Trace& trace, const std::string& path) {
  const History history(trace);
  const Names names(trace.details);
  DeviceSummary summary{.path = path,
                        .device = trace.details.device,
                        .peak_live_bytes = trace.peak_live_bytes,
                        .peak_reserved_bytes = history.PeakReserved(),
                        .ends_at_failure = EndsAtFailure(trace),
                        .needed_bytes = trace.peak_live_bytes,
                        .grown_bytes = FindGrowth(history, names).grown_bytes()};
  Moment moment = history.peak;
  if (const TraceDetails::Failure* failure = history.failure) {
    moment = failure->event;
    const uint64_t live = history.live[moment];
    summary.failed_request_bytes = failure->bytes;
    summary.needed_bytes = live + std::min(failure->bytes, UINT64_MAX - live);
    summary.room_bytes = RoomInFile(history);
  }
  const auto key = [&](const Block& block) { return names.HolderOrSizeId(block); };
  for (const Group& group : GroupBy(history.LiveAt(moment), key)) {
    summary.holders[names.HolderOrSize(group.sample())] += group.bytes;
  }
  return summary;
}

bool AreOfOneKind(const DeviceSummary& a, const DeviceSummary& b) {
  const auto kind = [](const std::string& device) {
    std::string letters(absl::StripPrefix(device, "cuda:"));
    std::erase_if(letters, absl::ascii_isdigit);
    return letters;
  };
  return kind(a.device) == kind(b.device);
}

bool IsWorseOff(const DeviceSummary& a, const DeviceSummary& b) {
  const auto rank = [](const DeviceSummary& each) {
    return std::tuple(each.ends_at_failure, each.failed_request_bytes.has_value(),
                      each.needed_bytes);
  };
  return rank(a) > rank(b);
}

std::string Introduce(const std::vector<DeviceSummary>& devices) {
  const DeviceSummary& lead = devices[0];
  if (!SpansFiles(devices)) return absl::StrCat("Device ", lead.device, ".");
  return absl::StrCat(lead.path, lead.device.empty() ? "" : ", device ", lead.device, ".");
}

std::vector<std::string> Compare(const std::vector<DeviceSummary>& devices) {
  const DeviceSummary& lead = devices[0];
  const auto failed = std::ranges::count_if(
      devices, [](const DeviceSummary& each) { return each.failed_request_bytes.has_value(); });
  const auto unread =
      std::ranges::count_if(devices, [](const DeviceSummary& each) { return !each.error.empty(); });
  std::vector<std::string> text = {absl::StrFormat(
      "Of %s, %s ran out of memory. The report is about the first in the table%s.",
      Counted(devices.size() - unread, "device"), failed > 0 ? Grouped(failed) : "none",
      failed > 0 && !lead.failed_request_bytes ? ", which did not" : "")};
  if (unread > 0) {
    text.push_back(absl::StrCat(Grouped(unread), " more could not be read, and may have too."));
  }
  if (const Peers peers = PeersOf(devices); !peers.empty()) CompareWithPeers(lead, peers, text);
  return text;
}

std::vector<std::vector<std::string>> Tabulate(const std::vector<DeviceSummary>& devices) {
  std::vector<std::vector<std::string>> rows = {
      {"File", "Device", "Peak live", "Reserved", "Grown", "Outcome"}};
  const auto size = [](uint64_t bytes) { return bytes > 0 ? FormatSize(bytes) : "-"; };
  for (const DeviceSummary& each : devices) {
    rows.push_back({each.path, each.device.empty() ? "-" : each.device, size(each.peak_live_bytes),
                    size(each.peak_reserved_bytes.value_or(0)), size(each.grown_bytes),
                    OutcomeOf(each)});
  }
  if (!SpansFiles(devices)) {
    for (std::vector<std::string>& row : rows) row.erase(row.begin());
  }
  return rows;
}

}  // namespace forebay::report
