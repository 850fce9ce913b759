#include "tools/analysis/report/page_data.h"

#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "tools/analysis/report/lifetimes.h"
#include "tools/analysis/report/timeline.h"

// page/data.js describes what is written here.
namespace forebay::report {
namespace {

Json DescribeHolder(const Holder& holder) {
  return {{"name", holder.name},
          {"bytes", holder.bytes},
          {"blocks", holder.blocks},
          {"frames", holder.frames},
          {"stacks", Each(holder.stacks, DescribeHolder)}};
}

Json DescribeHoldings(const Holdings& held) {
  return {{"moment", held.moment},
          {"bytes", held.bytes},
          {"blocks", held.blocks},
          {"tags", Each(held.tags, DescribeHolder)},
          {"sites", Each(held.sites, DescribeHolder)},
          {"sizes", Each(held.sizes, DescribeHolder)},
          {"streams", Each(held.streams, DescribeHolder)}};
}

Json DescribeRise(const Rise& rise) {
  return {{"name", rise.name},
          {"levels", rise.levels},
          {"bytes", rise.bytes},
          {"step_bytes", rise.step_bytes}};
}

Json DescribeDevice(const DeviceSummary& device) {
  const bool is_read = device.error.empty();
  return {{"trace", device.path},
          {"device", device.device},
          {"error", is_read ? Json() : Json(device.error)},
          {"peak_live_bytes", is_read ? Json(device.peak_live_bytes) : Json()},
          {"own_peak_reserved_bytes", OrNull(device.peak_reserved_bytes)},
          {"failed_request_bytes", OrNull(device.failed_request_bytes)},
          {"grown_bytes", is_read ? Json(device.grown_bytes) : Json()}};
}

Json DescribeGrowth(const Growth& growth) {
  constexpr std::array kStepSources = {"marks", "period", "stretches"};
  return {{"judged", growth.judged},
          {"in_steps", growth.in_steps},
          {"is_leak", growth.is_leak},
          {"steps_from", kStepSources[static_cast<size_t>(growth.source)]},
          {"total", growth.total ? DescribeRise(*growth.total) : Json()},
          {"holders", Each(growth.holders, DescribeRise)}};
}

// Column by column, which compresses better.
Json DescribeTimeline(const Findings& findings) {
  const History& history = findings.history;
  const auto points = ThinTimeline(history, findings.simulation, findings.map_moments);
  const auto microseconds = [&](const Point& point) {
    const std::optional<int64_t> time = history.NanosecondsAt(point.moment);
    return time ? Json(*time / 1000) : Json();
  };
  return {{"moments", Each(points, [](const Point& p) { return p.moment; })},
          {"microseconds", Each(points, microseconds)},
          {"live", Each(points, [&](const Point& p) { return history.live[p.moment]; })},
          {"own", Each(points, [](const Point& p) { return OrNull(p.own_reserved); })},
          {"forebay", Each(points, [](const Point& p) { return OrNull(p.forebay_reserved); })},
          {"own_overflow", Each(points, [](const Point& p) { return OrNull(p.own_overflow); })},
          {"overflow", Each(points, [](const Point& p) { return OrNull(p.forebay_overflow); })}};
}

// Maps name the same holders over and over, so they refer to one list.
class MapWriter {
 public:
  explicit MapWriter(const Names& names) : names_(names) {}

  Json Describe(const AddressMap& map) {
    Json pieces = Json::array();
    int64_t end = 0;
    for (const AddressMap::Piece& piece : map.pieces) {
      const auto offset = static_cast<int64_t>(piece.offset);
      pieces.push_back({offset - end, piece.span,
                        piece.span - std::min(piece.span, piece.live_bytes), piece.blocks,
                        piece.largest->died == kNever ? 1 : 0, Number(*piece.largest)});
      end = offset + static_cast<int64_t>(piece.span);
    }
    const auto segment = [](const AddressMap::Segment& s) {
      return Json::array(
          {s.offset, s.extent.bytes, absl::StrCat("0x", absl::Hex(s.extent.address))});
    };
    return {{"bytes", map.bytes},
            {"largest_hole", map.largest_hole},
            {"segments", Each(map.segments, segment)},
            {"pieces", std::move(pieces)}};
  }

  const std::vector<std::string>& holders() const { return holders_; }

 private:
  size_t Number(const Block& block) {
    const auto [entry, is_new] = numbers_.try_emplace(names_.HolderId(block), holders_.size());
    if (is_new) holders_.push_back(names_.Holder(block));
    return entry->second;
  }

  const Names& names_;
  absl::flat_hash_map<uint64_t, size_t> numbers_;
  std::vector<std::string> holders_;
};

Json DescribeMaps(const Findings& findings) {
  const History& history = findings.history;
  const std::vector<Extent> own_segments = AddressesEverUsed(history);
  MapWriter writer(findings.names);
  const auto own_map = [&](Moment moment) {
    if (own_segments.empty()) return Json();
    std::vector<Placement> placements;
    for (const Block* block : history.LiveAt(moment)) placements.push_back({block->address, block});
    return writer.Describe(MapAddresses(own_segments, std::move(placements)));
  };
  Json maps = {
      {"first", findings.first_map},
      {"moments", findings.map_moments},
      {"own", Each(findings.map_moments, own_map)},
      {"forebay", Each(findings.simulation.maps, [&](auto& map) { return writer.Describe(map); })}};
  maps["holders"] = writer.holders();
  return maps;
}

}  // namespace

Json SummaryJson(const Findings& findings, const Verdict& verdict) {
  const History& history = findings.history;
  const Simulation& simulation = findings.simulation;
  const TraceDetails::Failure* failure = history.failure;
  Json answers;
  for (const Answer& answer : verdict.answers) {
    answers[answer.key] = {{"question", answer.question},
                           {"sentences", answer.sentences},
                           {"verbatim", answer.verbatim}};
    if (!answer.table.empty()) answers[answer.key]["table"] = answer.table;
  }
  return {{"format_version", kFormatVersion},
          {"trace", findings.path},
          {"cut", history.trace.details.is_cut},
          {"rows", history.end},
          {"allocations", history.trace.allocations},
          {"steps", history.trace.steps},
          {"streams", history.trace.streams},
          {"peak_live_bytes", history.trace.peak_live_bytes},
          {"peak_moment", history.peak},
          {"own_peak_reserved_bytes", OrNull(history.PeakReserved())},
          {"own_peak_overflow_bytes", history.trace.details.PeakOverflowBytes()},
          {"failed_request_bytes", failure ? Json(failure->bytes) : Json()},
          {"capacity_bytes", OrNull(findings.capacity)},
          {"completed", !simulation.refusal},
          {"rows_played", simulation.last_moment()},
          {"peak_reserved_bytes", simulation.peak_reserved_bytes},
          {"peak_overflow_bytes", simulation.peak_overflow_bytes},
          {"needed_overflow", findings.overflow ? findings.overflow->ToJson() : Json()},
          {"grown_bytes", findings.growth.total ? findings.growth.total->bytes : 0},
          {"shortfall_bytes", OrNull(findings.diagnosis.shortfall_bytes)},
          {"device", history.trace.details.device},
          {"devices", Each(findings.devices, DescribeDevice)},
          {"cause", verdict.cause},
          {"pattern", verdict.pattern != nullptr ? Json(verdict.pattern) : Json()},
          {"headline", verdict.headline},
          {"answers", answers},
          {"assumptions", verdict.assumptions}};
}

std::string PageJson(const Findings& findings, const Verdict& verdict) {
  const History& history = findings.history;
  const auto cohort = [](const Cohort& c) {
    return Json{
        {"size", c.size}, {"lifetime", c.lifetime}, {"blocks", c.blocks}, {"bytes", c.bytes}};
  };
  Json page = SummaryJson(findings, verdict);
  page["forebay_version"] = forebay_version();
  page["format"] = history.trace.details.format;
  page["timeline"] = DescribeTimeline(findings);
  page["at_peak"] = DescribeHoldings(findings.at_peak);
  page["at_failure"] = findings.at_failure ? DescribeHoldings(*findings.at_failure) : Json();
  page["maps"] = DescribeMaps(findings);
  page["cohorts"] = Each(CountCohorts(history), cohort);
  page["growth"] = DescribeGrowth(findings.growth);
  return Serialize(page, -1);
}

}  // namespace forebay::report
