#include "stats/shortage.h"

#include <algorithm>

#include "policies/sizing.h"

namespace forebay {

size_t Shortage::Held() const {
  return on_host ? 0 : SaturatingSub(live + pending + cached, overflow);
}

size_t Shortage::LeftOfDeviceLimit() const {
  return SaturatingSub(device_limit, other_pools + charged);
}

size_t Shortage::Usable() const { return UsableBytes(settings, memory.free, Held() + other_pools); }

size_t Shortage::Room() const {
  return std::min(Usable(), SaturatingSub(std::min(settings.limit, LeftOfDeviceLimit()), Held()));
}

size_t Shortage::Shortfall() const {
  if (on_host || from_users_functions) return 0;  // their room is not the device's
  const size_t wanted = SaturatingSub(live_requested + requested, overflow + overflow_left);
  const size_t device_room =
      Held() + other_pools + std::min(Usable(), SaturatingSub(LeftOfDeviceLimit(), Held()));
  return std::max(SaturatingSub(wanted, settings.limit),
                  SaturatingSub(wanted + requested_in_other_pools, device_room));
}

}  // namespace forebay
