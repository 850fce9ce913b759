#include "tools/analysis/report/simulation.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "forebay/pools.h"
#include "tools/trace/player.h"

namespace forebay::report {
namespace {

absl::StatusOr<AddressMap> MapOfReplay(const History& history, const Target& target,
                                       const Player& player) {
  std::vector<Extent> segments;
  const auto collect = [](void* context, const forebay_segment* segment) {
    static_cast<std::vector<Extent>*>(context)->push_back(
        {reinterpret_cast<uintptr_t>(segment->address), segment->bytes});
  };
  FOREBAY_RETURN_IF_ERROR(FromApi(forebay_visit_segments(target.device(), collect, &segments)));
  std::vector<Placement> placements;
  for (const Block* block : history.LiveAt(player.position())) {
    placements.push_back({reinterpret_cast<uintptr_t>(player.pointer(block->slot)), block});
  }
  return MapAddresses(std::move(segments), std::move(placements));
}

// Updates the latest moment.
absl::Status NoteReserved(const Target& target, Simulation& simulation) {
  forebay_sim_counters seen{};
  FOREBAY_RETURN_IF_ERROR(FromApi(forebay_sim_get_counters(target.device(), &seen, sizeof seen)));
  const bool new_peak = seen.peak_held_bytes > simulation.peak_reserved_bytes;
  uint64_t& reserved = simulation.reserved.back();
  reserved = std::max(reserved, new_peak ? seen.peak_held_bytes : seen.held_bytes);
  simulation.peak_reserved_bytes = seen.peak_held_bytes;
  simulation.overflow.back() = std::max(simulation.overflow.back(), seen.host_page_bytes);
  return absl::OkStatus();
}

absl::Status Retry(const TraceDetails::Failure& request, const Target& target, const Player& player,
                   Simulation& simulation) {
  // The failure may be all that its stream ever did.
  const std::vector<forebay_stream>& streams = player.streams();
  forebay_stream stream = request.stream < streams.size() ? streams[request.stream] : nullptr;
  void* pointer = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      FromApi(forebay_allocate(player.pool(), request.bytes, stream, &pointer)));
  FOREBAY_RETURN_IF_ERROR(NoteReserved(target, simulation));
  return FromApi(forebay_free_on(pointer, stream));
}

}  // namespace

absl::StatusOr<Simulation> Simulate(const History& history, const TargetSpec& spec, PlayMode mode,
                                    const std::vector<Moment>& map_moments,
                                    const ReplayProgress& progress) {
  constexpr size_t kMomentsPerReport = 4096;
  FOREBAY_ASSIGN_OR_RETURN(const Target target, Target::Open(spec));
  Simulation simulation;
  const auto play = [&]() -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(const std::unique_ptr<Player> player,
                             Player::Make(history.trace, target, mode));
    for (Moment now = 0; now <= history.end; ++now) {
      FOREBAY_RETURN_IF_ERROR(player->PlayTo(now));
      simulation.reserved.push_back(0);
      simulation.overflow.push_back(0);
      FOREBAY_RETURN_IF_ERROR(NoteReserved(target, simulation));
      if (const size_t i = simulation.maps.size();
          i < map_moments.size() && map_moments[i] == now) {
        FOREBAY_ASSIGN_OR_RETURN(simulation.maps.emplace_back(),
                                 MapOfReplay(history, target, *player));
      }
      if (history.failure && history.failure->event == now) {
        FOREBAY_RETURN_IF_ERROR(Retry(*history.failure, target, *player, simulation));
      }
      if (now % kMomentsPerReport == 0) {
        progress(static_cast<double>(now) / static_cast<double>(history.end + 1));
      }
    }
    return absl::OkStatus();
  };
  if (absl::Status played = play(); !played.ok()) {
    if (!IsOutOfMemory(played)) return played;
    simulation.refusal = std::string(played.message());
  }
  // Only now, since asking for statistics heals the pool, and so might change the replay.
  if (forebay_pool* pool = nullptr; forebay_default_pool(target.device(), &pool) == FOREBAY_OK) {
    forebay_stats stats{};
    FOREBAY_RETURN_IF_ERROR(FromApi(forebay_get_stats(pool, &stats, sizeof stats)));
    simulation.peak_overflow_bytes = stats.peak_overflow_bytes;
  }
  return simulation;
}

}  // namespace forebay::report
