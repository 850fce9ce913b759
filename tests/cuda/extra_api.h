// What tests and measurements need of the driver API, beyond what Forebay itself calls.
#pragma once

#include "device/cuda/driver_api.h"

struct CUmod_st;

namespace forebay::cuda {

using CUmodule = CUmod_st*;

// X(our name, value, the driver's name)
#define FOREBAY_CUDA_EXTRA_RESULTS(X)                                \
  X(kInvalidValue, 1, CUDA_ERROR_INVALID_VALUE)                      \
  X(kNotInitialized, 3, CUDA_ERROR_NOT_INITIALIZED)                  \
  X(kInvalidDevice, 101, CUDA_ERROR_INVALID_DEVICE)                  \
  X(kInvalidContext, 201, CUDA_ERROR_INVALID_CONTEXT)                \
  X(kPeerAccessUnsupported, 217, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED) \
  X(kInvalidHandle, 400, CUDA_ERROR_INVALID_HANDLE)                  \
  X(kIllegalState, 401, CUDA_ERROR_ILLEGAL_STATE)                    \
  X(kLossyQuery, 402, CUDA_ERROR_LOSSY_QUERY)                        \
  X(kNotFound, 500, CUDA_ERROR_NOT_FOUND)                            \
  X(kIllegalAddress, 700, CUDA_ERROR_ILLEGAL_ADDRESS)                \
  X(kContextIsDestroyed, 709, CUDA_ERROR_CONTEXT_IS_DESTROYED)       \
  X(kNotPermitted, 800, CUDA_ERROR_NOT_PERMITTED)                    \
  X(kNotSupported, 801, CUDA_ERROR_NOT_SUPPORTED)                    \
  X(kCaptureUnsupported, 900, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) \
  X(kCaptureMerge, 902, CUDA_ERROR_STREAM_CAPTURE_MERGE)             \
  X(kCaptureUnmatched, 903, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)     \
  X(kCaptureUnjoined, 904, CUDA_ERROR_STREAM_CAPTURE_UNJOINED)       \
  X(kCaptureIsolation, 905, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)     \
  X(kCapturedEvent, 907, CUDA_ERROR_CAPTURED_EVENT)                  \
  X(kCaptureWrongThread, 908, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)

#define FOREBAY_DEFINE_RESULT(name, value, real) inline constexpr Result name{value};
FOREBAY_CUDA_EXTRA_RESULTS(FOREBAY_DEFINE_RESULT)
#undef FOREBAY_DEFINE_RESULT

}  // namespace forebay::cuda

// The columns are those of FOREBAY_CUDA_CALLS.
#define FOREBAY_CUDA_EXTRA_CALLS(X)                                                              \
  X(cuDevicePrimaryCtxGetState, , 7000, (CUdevice, unsigned*, int*))                             \
  X(cuStreamGetCtx, , 9020, (CUstream, CUcontext*))                                              \
  X(cuMemGetAddressRange, _v2, 3020, (CUdeviceptr*, size_t*, CUdeviceptr))                       \
  X(cuMemAllocAsync, , 11020, (CUdeviceptr*, size_t, CUstream))                                  \
  X(cuMemFreeAsync, , 11020, (CUdeviceptr, CUstream))                                            \
  X(cuModuleLoadData, , 2000, (CUmodule*, const void*))                                          \
  X(cuModuleGetFunction, , 2000, (CUfunction*, CUmodule, const char*))                           \
  X(cuLaunchKernel, , 4000,                                                                      \
    (CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
     void**, void**))
