// Loads Forebay into the process at the first large request, or before the second thread starts.
//
// So malloc calls dlopen only while there is no other thread, which could hold the dynamic linker's
// lock and wait for one that malloc's caller holds.
#pragma once

#include "preload/host/pool.h"

namespace forebay::preload::host {

// Null while Forebay cannot be loaded, or is being loaded, or this thread forks. It keeps errno.
const PoolCalls* LoadPool();

// Null until LoadPool has succeeded.
const PoolCalls* LoadedPool();

// Whether LoadPool would re-enter the dynamic linker, which allocates modules' thread-local data.
bool WouldReenterLinker(const void* caller);

}  // namespace forebay::preload::host
