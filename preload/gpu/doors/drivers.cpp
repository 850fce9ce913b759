// Finding the functions that the doors hide.
#include <dlfcn.h>

#include <atomic>
#include <span>

#include "preload/gpu/doors/doors.h"

namespace forebay::preload {
namespace {

using Name = char[24];
constexpr Name kCudaLibraries[] = {"libcuda.so.1"};
constexpr Name kHipLibraries[] = {"libgalaxyhip.so.5", "libamdhip64.so.7", "libamdhip64.so.6",
                                  "libamdhip64.so.5", "libamdhip64.so"};

// The handle is never closed, so a driver that has been found stays loaded.
void* LoadedDriver(VendorId vendor) {
  static constinit std::atomic<void*> drivers[2];
  std::atomic<void*>& driver = drivers[vendor];
  for (const char* name : vendor == kCuda ? std::span<const Name>(kCudaLibraries) : kHipLibraries) {
    if (driver == nullptr) driver = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  }
  return driver;
}

}  // namespace

Dlsym RealDlsym() {
  static constinit std::atomic<void*> real;
  // The versions in which glibc moved dlsym, and first had it on x86-64 and on Arm.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (real != nullptr) break;
    real = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Dlsym>(real.load());
}

// The next definition comes first, since it may be another preloaded library's. A driver that was
// loaded with RTLD_LOCAL has none.
void* FindInDriver(VendorId vendor, const char* symbol) {
  void* const driver = LoadedDriver(vendor);
  void* function = RealDlsym()(RTLD_NEXT, symbol);
  if (function == nullptr && driver != nullptr) function = RealDlsym()(driver, symbol);
  dlerror();  // a failure here is not the program's
  return function;
}

bool IsDriversOwn(VendorId vendor, const char* symbol, const void* function) {
  void* const driver = LoadedDriver(vendor);
  const bool own = driver != nullptr && RealDlsym()(driver, symbol) == function;
  dlerror();
  return own;
}

}  // namespace forebay::preload
