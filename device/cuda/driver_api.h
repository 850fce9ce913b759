// The part of NVIDIA's driver API that Forebay calls, declared here so that a build needs no
// toolkit. tests/cuda/header_check.cpp holds every line of it against the real cuda.h.
#pragma once

#include <cstddef>

struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

namespace forebay::cuda {

using CUcontext = CUctx_st*;
using CUevent = CUevent_st*;
using CUstream = CUstream_st*;
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUmemGenericAllocationHandle = unsigned long long;
using CUhostFn = void (*)(void*);

// The driver has many more results; these are the ones that Forebay tells apart.
enum class Result : unsigned {
  kSuccess = 0,
  kOutOfMemory = 2,
  kDeinitialized = 4,
  kStubLibrary = 34,
  kNoDevice = 100,
  kNotReady = 600,
  kStreamCaptureImplicit = 906,
};

enum class Attribute : unsigned {
  kComputeCapabilityMajor = 75,
  kComputeCapabilityMinor = 76,
  kVirtualMemory = 102,
  kPosixFdHandles = 103,
  kRdmaWithVirtualMemory = 110,
};

enum class CaptureStatus : unsigned { kNone = 0, kActive = 1, kInvalidated = 2 };
enum class AllocationType : unsigned { kPinned = 1 };
enum class HandleType : unsigned { kNone = 0, kPosixFd = 1 };
enum class LocationType : unsigned { kDevice = 1 };
enum class Access : unsigned { kReadWrite = 3 };
enum class Granularity : unsigned { kMinimum = 0 };

inline constexpr unsigned kStreamNonBlocking = 0x1;
inline constexpr unsigned kEventDisableTiming = 0x2;
inline constexpr size_t kPerThreadStream = 0x2;  // the value of a handle

struct Location {
  LocationType type = LocationType::kDevice;
  int ordinal = 0;
};

struct AllocationProperties {
  AllocationType type = AllocationType::kPinned;
  HandleType handle_types = HandleType::kNone;
  Location location;
  void* win32_metadata = nullptr;
  unsigned char compression = 0;
  unsigned char rdma_capable = 0;
  unsigned short usage = 0;
  unsigned char reserved[4] = {};
};

struct AccessDescription {
  Location location;
  Access access = Access::kReadWrite;
};

// Driver versions are 1000 x major + 10 x minor.
inline constexpr int kOldestDriver = 12020;

}  // namespace forebay::cuda

// X(name, suffix of the exported symbol, first driver version, parameters). Each returns a Result.
//
// An exported symbol never changes its signature, whereas what a bare name means depends on the
// version: in CUDA 13 cuCtxGetDevice and cuCtxSynchronize gained forms that take a context. No
// symbol here ends in _ptsz, so the null stream is the legacy stream.
#define FOREBAY_CUDA_CALLS(X)                                                                      \
  X(cuDriverGetVersion, , 2020, (int*))                                                            \
  X(cuGetErrorName, , 6000, (Result, const char**))                                                \
  X(cuGetErrorString, , 6000, (Result, const char**))                                              \
  X(cuInit, , 2000, (unsigned))                                                                    \
  X(cuDeviceGetCount, , 2000, (int*))                                                              \
  X(cuDeviceGet, , 2000, (CUdevice*, int))                                                         \
  X(cuDeviceGetName, , 2000, (char*, int, CUdevice))                                               \
  X(cuDeviceGetAttribute, , 2000, (int*, Attribute, CUdevice))                                     \
  X(cuDevicePrimaryCtxRetain, , 7000, (CUcontext*, CUdevice))                                      \
  X(cuDevicePrimaryCtxRelease, _v2, 11000, (CUdevice))                                             \
  X(cuCtxGetCurrent, , 4000, (CUcontext*))                                                         \
  X(cuCtxSetCurrent, , 4000, (CUcontext))                                                          \
  X(cuCtxPushCurrent, _v2, 4000, (CUcontext))                                                      \
  X(cuCtxPopCurrent, _v2, 4000, (CUcontext*))                                                      \
  X(cuCtxGetDevice, , 2000, (CUdevice*))                                                           \
  X(cuCtxSynchronize, , 2000, ())                                                                  \
  X(cuCtxRecordEvent, , 12050, (CUcontext, CUevent))                                               \
  X(cuMemGetInfo, _v2, 3020, (size_t*, size_t*))                                                   \
  X(cuMemAlloc, _v2, 3020, (CUdeviceptr*, size_t))                                                 \
  X(cuMemFree, _v2, 3020, (CUdeviceptr))                                                           \
  X(cuMemcpyHtoDAsync, _v2, 3020, (CUdeviceptr, const void*, size_t, CUstream))                    \
  X(cuMemcpyDtoHAsync, _v2, 3020, (void*, CUdeviceptr, size_t, CUstream))                          \
  X(cuMemcpyDtoDAsync, _v2, 3020, (CUdeviceptr, CUdeviceptr, size_t, CUstream))                    \
  X(cuMemsetD8Async, , 3020, (CUdeviceptr, unsigned char, size_t, CUstream))                       \
  X(cuMemGetAllocationGranularity, , 10020, (size_t*, const AllocationProperties*, Granularity))   \
  X(cuMemAddressReserve, , 10020, (CUdeviceptr*, size_t, size_t, CUdeviceptr, unsigned long long)) \
  X(cuMemAddressFree, , 10020, (CUdeviceptr, size_t))                                              \
  X(cuMemCreate, , 10020,                                                                          \
    (CUmemGenericAllocationHandle*, size_t, const AllocationProperties*, unsigned long long))      \
  X(cuMemRelease, , 10020, (CUmemGenericAllocationHandle))                                         \
  X(cuMemMap, , 10020,                                                                             \
    (CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long))               \
  X(cuMemSetAccess, , 10020, (CUdeviceptr, size_t, const AccessDescription*, size_t))              \
  X(cuMemUnmap, , 10020, (CUdeviceptr, size_t))                                                    \
  X(cuStreamCreateWithPriority, , 5050, (CUstream*, unsigned, int))                                \
  X(cuStreamDestroy, _v2, 4000, (CUstream))                                                        \
  X(cuStreamIsCapturing, , 10000, (CUstream, CaptureStatus*))                                      \
  X(cuStreamGetId, , 12000, (CUstream, unsigned long long*))                                       \
  X(cuStreamQuery, , 2000, (CUstream))                                                             \
  X(cuStreamSynchronize, , 2000, (CUstream))                                                       \
  X(cuStreamWaitEvent, , 3020, (CUstream, CUevent, unsigned))                                      \
  X(cuLaunchHostFunc, , 10000, (CUstream, CUhostFn, void*))                                        \
  X(cuEventCreate, , 2000, (CUevent*, unsigned))                                                   \
  X(cuEventDestroy, _v2, 4000, (CUevent))                                                          \
  X(cuEventRecord, , 2000, (CUevent, CUstream))                                                    \
  X(cuEventQuery, , 2000, (CUevent))                                                               \
  X(cuEventSynchronize, , 2000, (CUevent))
