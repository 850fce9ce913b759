// The library that is preloaded. Every process of a job loads it, so it is small, has no
// constructor and needs only libc. It loads the interposer when the first door is used.
#pragma once

#include "preload/gpu/door_table.h"

#define FOREBAY_EXPORTED extern "C" [[gnu::visibility("default")]]

namespace forebay::preload {

// The exported function.
void* AddressOf(Door door);

using Dlsym = void* (*)(void* handle, const char* symbol);
// The one that this library's dlsym hides.
Dlsym RealDlsym();

// A FindReal. It loads no driver, so it is null until the program has.
void* FindInDriver(VendorId vendor, const char* symbol);
// Whether the program has loaded a driver under a name that Forebay's back end would find too.
bool HasKnownDriver(VendorId vendor);
// Another definition of the door's symbol, in any library that is loaded, or null.
void* FindAnywhere(const char* symbol, const void* door);
// Whether it is the driver's function, and not one that hides it or shares its name.
bool IsDriversOwn(VendorId vendor, const char* symbol, const void* function);

}  // namespace forebay::preload
