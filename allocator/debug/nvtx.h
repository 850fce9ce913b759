// NVTX's memory API, as far as compute-sanitizer needs it. Without the header these do nothing.
#pragma once

#include "device/address.h"

namespace forebay::nvtx {

bool IsBuiltIn();

// Work may touch a heap only inside its regions.
void* RegisterHeap(Range range);
void UnregisterHeap(void* heap);
void RegisterRegion(void* heap, Range range);
void UnregisterRegion(Range range);

}  // namespace forebay::nvtx
