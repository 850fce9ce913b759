// Works out why memory ran out.
#pragma once

#include <cstdint>
#include <optional>

#include "tools/analysis/report/growth.h"
#include "tools/analysis/report/history.h"
#include "tools/analysis/report/simulation.h"

namespace forebay::report {

enum class Cause : uint8_t {
  kNone,           // nothing ran out
  kUnknown,        // a request failed, on a device of unknown size or for none of these reasons
  kLiveData,       // what was asked for fills the room
  kGrowth,         // it does because of what has grown
  kOutside,        // it does because others hold much of the device
  kFragmentation,  // the allocator had the bytes, in pieces
  kStreams,        // it had them, but for other streams
  kPools,          // it had them, but for other pools or graphs
  kLimit,          // the device had them
  kReplay,         // only Forebay's replay ran out, though live data fits
};

// How the live data came to fill the room. The first two go with kGrowth, and the rest with
// kLiveData.
enum class Pattern : uint8_t { kNone, kLeak, kLargerSteps, kOneRequest, kSpike };

struct Diagnosis {
  Cause cause = Cause::kNone;
  Pattern pattern = Pattern::kNone;
  uint64_t needed_bytes = 0;  // live at the failure, with the request; or else at the peak
  uint64_t room_bytes = 0;    // what the allocator could have had, or 0 if that is unknown
  // The figure of the out-of-memory message. Empty if no request failed, or the room is unknown.
  std::optional<uint64_t> shortfall_bytes;
  std::optional<uint64_t> outside_bytes;  // what others held, if the device's size is known
  uint64_t elsewhere_bytes = 0;  // live in pools that were asleep or on the host, and so not needed
  // How far the room had shrunk, if the job had once had more live than would now fit.
  uint64_t lost_bytes = 0;
  uint64_t cached_bytes = 0;        // reserved and not live, at the failure
  uint64_t other_stream_bytes = 0;  // an estimate of how much of that served other streams
  // Whether the live data left so little of the room that no allocator would have got much further.
  bool is_full = false;
  bool met_a_limit = false;  // the device itself could have served the request

  // The unused bytes would have served the request, and yet are not the cause.
  bool WouldFailLater() const {
    return shortfall_bytes == 0 &&
           (cause == Cause::kLiveData || cause == Cause::kGrowth || cause == Cause::kOutside);
  }
};

// What the file says that its allocator could have had.
std::optional<uint64_t> RoomInFile(const History& history);

// `capacity` is the replay's, if it had one. `device_bytes` is the size of the run's own device, if
// the user has given it.
Diagnosis Diagnose(const History& history, const Growth& growth, const Simulation& simulation,
                   std::optional<uint64_t> capacity, std::optional<uint64_t> device_bytes);

}  // namespace forebay::report
