// A shorthand that the fixtures share.
#pragma once

#include "device/address.h"

namespace forebay::test {

inline Range At(Address begin, size_t bytes) { return {begin, begin + bytes}; }

}  // namespace forebay::test
