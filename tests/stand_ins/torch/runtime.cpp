// The CUDA runtime calls that PyTorch makes, over the stand-in driver. It is preloaded ahead of the
// real runtime, which cannot start on that driver. Copies are real; kernels do nothing.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "tests/stand_ins/cuda/stand_in.h"

namespace {

using namespace forebay::cuda;  // NOLINT(google-build-using-namespace): the driver's names

thread_local int current_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

// The two APIs number their errors alike.
cudaError_t Answer(Result result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

template <class T, class Value>
cudaError_t Give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

CUdeviceptr AddressOf(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// What the runtime remembers: contexts, and the device of each stream and event.
class Registry {
 public:
  static Registry& Get() {
    static auto* registry = new Registry;
    return *registry;
  }

  CUcontext ContextOf(int device) {
    const std::lock_guard lock(mutex_);
    CUcontext& context = contexts_[device];
    if (context == nullptr && cuInit(0) == Result::kSuccess)
      cuDevicePrimaryCtxRetain(&context, device);
    return context;
  }

  void Add(const void* handle) {
    const std::lock_guard lock(mutex_);
    devices_[handle] = current_device;
  }

  int DeviceOf(const void* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = devices_.find(handle);
    return found != devices_.end() ? found->second : current_device;
  }

 private:
  std::mutex mutex_;
  std::map<int, CUcontext> contexts_;
  std::map<const void*, int> devices_;
};

// Makes a driver call on the device of a stream or event; for null, on the current one.
template <class Function, class... Args>
cudaError_t On(const void* handle, Function function, Args... args) {
  Registry& registry = Registry::Get();
  const int device = registry.DeviceOf(handle);
  cuCtxSetCurrent(registry.ContextOf(device));
  const Result result = function(args...);
  if (device != current_device) cuCtxSetCurrent(registry.ContextOf(current_device));
  return Answer(result);
}

template <class Function, class... Args>
cudaError_t Here(Function function, Args... args) {
  return On(nullptr, function, args...);
}

// The stand-in bars more calls during a capture than PyTorch can do without.
class AllowedInCapture {
 public:
  AllowedInCapture() { cuThreadExchangeStreamCaptureMode(&mode_); }
  ~AllowedInCapture() { cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  CaptureMode mode_ = CaptureMode::kRelaxed;
};

template <class Function, class Handle, class... Args>
cudaError_t Create(Function function, Handle* handle, Args... args) {
  cuInit(0);
  const AllowedInCapture allowed;
  const cudaError_t error = Here(function, handle, args...);
  if (error == cudaSuccess) Registry::Get().Add(*handle);
  return error;
}

cudaError_t Launch(cudaStream_t stream) { return On(stream, stand_in::LaunchNothing, stream); }

// It may be a program's first call, and the stand-in, unlike the driver, wants a context for it.
cudaError_t Reserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr hint,
                    unsigned long long flags) {
  return Here(cuMemAddressReserve, address, bytes, alignment, hint, flags);
}

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};
thread_local Configuration configuration;

}  // namespace

extern "C" {

// ---- Devices and errors ----

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaDriverGetVersion(int* version) { return Answer(cuDriverGetVersion(version)); }
cudaError_t cudaGetDevice(int* device) { return Give(device, current_device); }
cudaError_t cudaDeviceSynchronize() { return Here(cuCtxSynchronize); }

cudaError_t cudaGetDeviceCount(int* count) {
  cuInit(0);
  return Answer(cuDeviceGetCount(count));
}

cudaError_t cudaSetDevice(int device) {
  current_device = device;
  return Answer(cuCtxSetCurrent(Registry::Get().ContextOf(device)));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  properties->major = 9;
  properties->totalGlobalMem = std::stoull(getenv("FOREBAY_STAND_IN_GIB")) << 30;
  properties->multiProcessorCount = 132;
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = 1024;
  properties->maxThreadsPerMultiProcessor = 2048;
  properties->sharedMemPerBlock = 48 << 10;
  for (int& size : properties->maxThreadsDim) size = 1024;
  for (int& size : properties->maxGridSize) size = 65535;
  return Answer(cuDeviceGetName(properties->name, sizeof properties->name, device));
}

cudaError_t cudaDeviceCanAccessPeer(int* possible, int user, int owner) {
  if (getenv("FOREBAY_STAND_IN_NO_PEERS") != nullptr) return Give(possible, 0);
  return Answer(cuDeviceCanAccessPeer(possible, user, owner));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  return Give(greatest, -3);
}

// For expandable segments. PyTorch wants an address even for a call that it never makes.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (std::string_view(name) == "cuMemAddressReserve") *function = reinterpret_cast<void*>(Reserve);
  if (*function == nullptr) *function = reinterpret_cast<void*>(+[] { return kNotSupported; });
  return Give(result, cudaDriverEntryPointSuccess);
}

// ---- Memory ----

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Here(cuMemGetInfo_v2, free, total);
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return Here(cuMemAlloc_v2, reinterpret_cast<CUdeviceptr*>(pointer), bytes);
}

cudaError_t cudaFree(void* pointer) {
  return pointer == nullptr ? cudaSetDevice(current_device)
                            : Here(cuMemFree_v2, AddressOf(pointer));
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return Here(cuMemHostAlloc, pointer, bytes, kHostAllocPortable);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return cudaHostAlloc(pointer, bytes, cudaHostAllocDefault);
}
cudaError_t cudaFreeHost(void* pointer) { return Here(cuMemFreeHost, pointer); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  return Give(&attributes->type,
              stand_in::IsPinned(pointer) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return On(stream, cuMemsetD8Async, AddressOf(to), value, bytes, stream);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind == cudaMemcpyDeviceToDevice)
    return On(stream, cuMemcpyDtoDAsync_v2, AddressOf(to), AddressOf(from), bytes, stream);
  const bool to_device = kind == cudaMemcpyHostToDevice;
  const cudaError_t error =
      to_device ? On(stream, cuMemcpyHtoDAsync_v2, AddressOf(to), from, bytes, stream)
                : On(stream, cuMemcpyDtoHAsync_v2, to, AddressOf(from), bytes, stream);
  // The real runtime is done with pageable memory when it returns.
  return error != cudaSuccess || stand_in::IsPinned(to_device ? from : to)
             ? error
             : cudaStreamSynchronize(stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error != cudaSuccess ? error : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  Registry& registry = Registry::Get();
  return On(stream, cuMemcpyPeerAsync, AddressOf(to), registry.ContextOf(to_device),
            AddressOf(from), registry.ContextOf(from_device), bytes, stream);
}

// ---- Streams and events ----

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return Create(cuStreamCreateWithPriority, stream, flags, priority);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return On(stream, cuStreamQuery, stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return On(stream, cuStreamSynchronize, stream);
}

// No simulated GPU can wait for another, so the host does.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  Registry& registry = Registry::Get();
  if (registry.DeviceOf(stream) != registry.DeviceOf(event)) return cudaEventSynchronize(event);
  return On(stream, cuStreamWaitEvent, stream, event, flags);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Create(cuEventCreate, event, flags);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const AllowedInCapture allowed;
  return On(event, cuEventDestroy_v2, event);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return On(event, cuEventQuery, event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return On(event, cuEventSynchronize, event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return On(stream, cuEventRecord, event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) {
  return cudaEventRecord(event, stream);
}

// ---- Graphs ----

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Answer(cuThreadExchangeStreamCaptureMode(reinterpret_cast<CaptureMode*>(mode)));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return On(stream, cuStreamBeginCapture_v2, stream, static_cast<CaptureMode>(mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return On(stream, cuStreamEndCapture, stream, graph);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return On(stream, cuStreamIsCapturing, stream, reinterpret_cast<CaptureStatus*>(status));
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** frontier,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData**,
#endif
                                     size_t* count) {
  return On(stream, cuStreamGetCaptureInfo_v2, stream, reinterpret_cast<CaptureStatus*>(status),
            reinterpret_cast<uint64_t*>(id), graph, frontier, count);
}

// PyTorch asks only so that it can warn of an empty graph.
cudaError_t cudaGraphGetNodes(cudaGraph_t, cudaGraphNode_t*, size_t* count) {
  return Give(count, 1);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  return Here(cuGraphInstantiateWithFlags, executable, graph, 0);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return On(stream, cuGraphLaunch, executable, stream);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Here(cuGraphDestroy, graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Here(cuGraphExecDestroy, executable);
}

// ---- Other processes ----

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return Here(cuIpcGetMemHandle, reinterpret_cast<IpcMemoryHandle*>(handle), AddressOf(pointer));
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return Here(cuIpcOpenMemHandle_v2, reinterpret_cast<CUdeviceptr*>(pointer),
              std::bit_cast<IpcMemoryHandle>(handle), flags);
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return Here(cuIpcCloseMemHandle, AddressOf(pointer));
}

cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return On(event, cuIpcGetEventHandle, reinterpret_cast<IpcEventHandle*>(handle), event);
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return Create(cuIpcOpenEventHandle, event, std::bit_cast<IpcEventHandle>(handle));
}

// ---- Kernels. The names with underscores are what nvcc's code calls. ----

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return Launch(stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void*, void**) {
  return Launch(launch->stream);
}
cudaError_t __cudaLaunchKernel(void*, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return Launch(stream);
}
cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  return Give(kernel, function);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configuration = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  *grid = configuration.grid;
  *block = configuration.block;
  *shared_bytes = configuration.shared_bytes;
  return Give(stream, configuration.stream);
}

// ---- cuBLAS, whose arguments are ignored. ----

// PyTorch keeps a workspace for each handle, so they must differ.
int cublasCreate_v2(char** handle) { return Give(handle, new char); }
int cublasDestroy_v2(const char* handle) {
  delete handle;
  return 0;
}
int cublasSetStream_v2() { return 0; }
int cublasSetWorkspace_v2() { return 0; }
int cublasSetMathMode() { return 0; }
int cublasGetMathMode(const char* /*handle*/, int* mode) { return Give(mode, 0); }
int cublasGemmEx() { return 0; }
int cublasGemmStridedBatchedEx() { return 0; }
int cublasSgemm_v2() { return 0; }
int cublasSgemmStridedBatched() { return 0; }

// ---- For the tests ----

void forebay_stand_in_set_stalled(cudaStream_t stream, bool stalled) {
  stand_in::SetStalled(Registry::Get().DeviceOf(stream), stream, stalled);
}

}  // extern "C"
