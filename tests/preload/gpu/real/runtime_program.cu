// Uses every kind of CUDA memory, through the static runtime. The argument names one scenario.

#include <cudaTypedefs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "program.h"

namespace {

constexpr unsigned kBlocks = 256;
constexpr unsigned kThreads = 256;

__device__ unsigned long long wrong_bytes;

__device__ uint8_t ByteAt(size_t index, unsigned seed) {
  return static_cast<uint8_t>(seed + index + (index >> 8) * 7);
}

__global__ void WritePattern(uint8_t* bytes, size_t count, unsigned seed) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    bytes[i] = ByteAt(i, seed);
  }
}

__global__ void CountWrongBytes(const uint8_t* bytes, size_t count, unsigned seed) {
  unsigned long long wrong = 0;
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    wrong += bytes[i] != ByteAt(i, seed);
  }
  if (wrong > 0) atomicAdd(&wrong_bytes, wrong);
}

__global__ void Spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

// Its first launch makes the driver allocate a stack for every thread that the GPU can hold.
__global__ void UseALargeStack(unsigned index) {
  volatile unsigned stack[4096];
  for (unsigned i = 0; i < 4096; ++i) stack[i] = i;
  if (stack[index % 4096] != index % 4096) atomicAdd(&wrong_bytes, 1);
}

void Write(void* block, size_t bytes, unsigned seed, cudaStream_t stream = nullptr) {
  WritePattern<<<kBlocks, kThreads, 0, stream>>>(static_cast<uint8_t*>(block), bytes, seed);
  CHECK(cudaGetLastError());
}

void Expect(const void* block, size_t bytes, unsigned seed, cudaStream_t stream = nullptr) {
  CountWrongBytes<<<kBlocks, kThreads, 0, stream>>>(static_cast<const uint8_t*>(block), bytes,
                                                    seed);
  CHECK(cudaGetLastError());
}

// For about that long.
void Delay(int milliseconds, cudaStream_t stream) {
  Spin<<<1, 1, 0, stream>>>(milliseconds * 1'500'000LL);
  CHECK(cudaGetLastError());
}

void RequireNoWrongBytes() {
  unsigned long long wrong = 0;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(&wrong, wrong_bytes, sizeof(wrong)));
  REQUIRE(wrong == 0);
}

// Loading a kernel may wait for the device, which would hide a race.
void LoadKernels() {
  Write(nullptr, 0, 0);
  Expect(nullptr, 0, 0);
  Delay(0, nullptr);
  RequireNoWrongBytes();
}

cudaStream_t NewStream() {
  cudaStream_t stream = nullptr;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

char* Allocate(size_t bytes) {
  char* block = nullptr;
  CHECK(cudaMalloc(&block, bytes));
  return block;
}

char* AllocateOn(cudaStream_t stream, size_t bytes) {
  char* block = nullptr;
  CHECK(cudaMallocAsync(&block, bytes, stream));
  return block;
}

size_t FreeBytes() {
  size_t free = 0;
  size_t total = 0;
  CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

cudaMemPool_t NewPool() {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  CHECK(cudaMemPoolCreate(&pool, &properties));
  return pool;
}

// Each block is freed while a kernel is still to read it.
void Churn(unsigned seed, int rounds) {
  struct Block {
    char* address = nullptr;
    size_t bytes = 0;
    unsigned seed = 0;
    cudaStream_t stream = nullptr;
  };
  std::mt19937 random(seed);
  const cudaStream_t streams[] = {NewStream(), NewStream(), cudaStreamPerThread, nullptr};
  std::vector<Block> live(8);
  for (int round = 0; round < rounds; ++round) {
    Block& block = live[random() % live.size()];
    if (block.address != nullptr) {
      if (round % 16 == 0) Delay(1, block.stream);
      Expect(block.address, block.bytes, block.seed, block.stream);
      CHECK(cudaFree(block.address));
    }
    const size_t most = size_t{4} << random() % 25;
    block.bytes = 1 + random() % most;
    block.address = Allocate(block.bytes);
    block.seed = random();
    block.stream = streams[random() % 4];
    REQUIRE(reinterpret_cast<uintptr_t>(block.address) % 256 == 0);
    Write(block.address, block.bytes, block.seed, block.stream);
  }
  for (const Block& block : live) CHECK(cudaFree(block.address));
}

void Plain() { Churn(1, 600); }

void Threads() {
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 6; ++seed) threads.emplace_back(Churn, seed, 80);
  for (std::thread& thread : threads) thread.join();
}

void Errors() {
  char* block = Allocate(kMiB);
  char on_the_stack = 0;
  void* other = &other;
  SHOW(cudaMalloc(&other, 0));
  REQUIRE(other == nullptr);
  SHOW(cudaMalloc(&other, size_t{1} << 46));
  SHOW(cudaMallocAsync(&other, 0, nullptr));
  SHOW(cudaMallocHost(&other, 0));
  SHOW(cudaMallocManaged(&other, 0));
  SHOW(cudaFree(nullptr));
  SHOW(cudaFree(&on_the_stack));
  SHOW(cudaFree(block + 512));
  SHOW(cudaFreeHost(block));
  SHOW(cudaFree(block));
  SHOW(cudaFree(block));
  CHECK(cudaMallocHost(&other, kMiB));
  SHOW(cudaFree(other));
  SHOW(cudaFreeHost(other));
}

// A texture needs more alignment than cudaMalloc promises, and programs count on getting it.
void Pitched() {
  for (const size_t width : {4, 100, 512, 516, 40000}) {
    constexpr size_t kRows = 37;
    std::vector<char> sent(width * kRows);
    std::vector<char> received(sent.size());
    for (size_t i = 0; i < sent.size(); ++i) sent[i] = static_cast<char>(i % 251);
    char* neighbour = Allocate(1);
    void* block = nullptr;
    size_t pitch = 0;
    CHECK(cudaMallocPitch(&block, &pitch, width, kRows));
    std::printf("width %zu: pitch %zu\n", width, pitch);
    CHECK(cudaMemcpy2D(block, pitch, sent.data(), width, width, kRows, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy2D(received.data(), width, block, pitch, width, kRows, cudaMemcpyDeviceToHost));
    REQUIRE(received == sent);

    cudaResourceDesc rows{};
    rows.resType = cudaResourceTypePitch2D;
    rows.res.pitch2D = {block, cudaCreateChannelDesc<int>(), width / sizeof(int), kRows, pitch};
    cudaResourceDesc line{};
    line.resType = cudaResourceTypeLinear;
    line.res.linear = {Allocate(width), cudaCreateChannelDesc<int>(), width};
    const cudaTextureDesc sampling{};
    cudaTextureObject_t texture = 0;
    SHOW(cudaCreateTextureObject(&texture, &rows, &sampling, nullptr));
    SHOW(cudaCreateTextureObject(&texture, &line, &sampling, nullptr));
    CHECK(cudaFree(block));
    CHECK(cudaFree(neighbour));
  }
  cudaPitchedPtr volume{};
  CHECK(cudaMalloc3D(&volume, make_cudaExtent(100, 20, 30)));
  std::printf("volume: pitch %zu\n", volume.pitch);
  Write(volume.ptr, volume.pitch * 20 * 30, 1);
  Expect(volume.ptr, volume.pitch * 20 * 30, 1);
  CHECK(cudaFree(volume.ptr));
}

void Ordered() {
  constexpr size_t kBytes = 8 * kMiB;
  const cudaStream_t streams[] = {NewStream(), NewStream(), cudaStreamPerThread, nullptr};
  cudaEvent_t written = nullptr;
  CHECK(cudaEventCreateWithFlags(&written, cudaEventDisableTiming));
  for (unsigned round = 0; round < 64; ++round) {
    cudaStream_t writer = streams[round % 4];
    cudaStream_t reader = streams[round / 4 % 4];
    char* block = AllocateOn(writer, kBytes);
    Write(block, kBytes, round, writer);
    CHECK(cudaEventRecord(written, writer));
    CHECK(cudaStreamWaitEvent(reader, written));
    Delay(2, reader);
    Expect(block, kBytes, round, reader);
    CHECK(cudaFreeAsync(block, reader));
  }
  RequireNoWrongBytes();

  char* block = AllocateOn(streams[0], kBytes);
  Delay(200, streams[0]);
  CHECK(cudaFreeAsync(block, streams[0]));
  REQUIRE(cudaStreamQuery(streams[0]) == cudaErrorNotReady);
  cudaGetLastError();

  block = AllocateOn(streams[1], kBytes);
  CHECK(cudaStreamSynchronize(streams[1]));
  SHOW(cudaFree(block));
  SHOW(cudaFreeAsync(Allocate(kBytes), streams[1]));

  cudaMemPool_t pool = NewPool();
  uint64_t used = 0;
  CHECK(cudaMallocFromPoolAsync(&block, kBytes, pool, streams[1]));
  CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
  REQUIRE(used >= kBytes);
  CHECK(cudaFreeAsync(block, streams[1]));
  CHECK(cudaStreamSynchronize(streams[1]));
  CHECK(cudaMemPoolDestroy(pool));
}

// The second buffer may be the first again, whose copy must be over by then.
void Pinned() {
  cudaStream_t stream = NewStream();
  char* block = Allocate(kMiB);
  for (const unsigned flags : {cudaHostAllocDefault, cudaHostAllocPortable, cudaHostAllocMapped,
                               cudaHostAllocWriteCombined}) {
    char* buffer = nullptr;
    void* on_device = nullptr;
    unsigned reported = 0;
    CHECK(cudaHostAlloc(&buffer, kMiB, flags));
    CHECK(cudaHostGetFlags(&reported, buffer));
    CHECK(cudaHostGetDevicePointer(&on_device, buffer, 0));
    REQUIRE((reported & flags) == flags);
    Write(on_device, kMiB, flags, stream);
    Delay(20, stream);
    CHECK(cudaMemcpyAsync(block, buffer, kMiB, cudaMemcpyHostToDevice, stream));
    Expect(block, kMiB, flags, stream);
    CHECK(cudaFreeHost(buffer));
    CHECK(cudaHostAlloc(&buffer, kMiB, flags));
    std::memset(buffer, 0, kMiB);
    CHECK(cudaFreeHost(buffer));
  }
}

void Managed() {
  for (const size_t bytes : {size_t{100}, kMiB, 64 * kMiB, kMiB}) {
    uint8_t* block = nullptr;
    CHECK(cudaMallocManaged(&block, bytes));
    std::memset(block, 0, bytes);
    CHECK(cudaMemPrefetchAsync(block, bytes, {cudaMemLocationTypeDevice, 0}, 0));
    Write(block, bytes, 5);
    CHECK(cudaDeviceSynchronize());
    uint64_t sum = 0;
    for (size_t i = 0; i < bytes; ++i) sum += block[i];
    std::printf("%zu bytes: sum %llu\n", bytes, static_cast<unsigned long long>(sum));
    CHECK(cudaFree(block));
  }
}

void Attached() {
  cudaStream_t stream = NewStream();
  for (const unsigned flags : {cudaMemAttachGlobal, cudaMemAttachHost}) {
    for (int i = 0; i < 2; ++i) {
      char* block = nullptr;
      CHECK(cudaMallocManaged(&block, 1000, flags));
      SHOW(cudaStreamAttachMemAsync(stream, block));
      CHECK(cudaStreamSynchronize(stream));
    }
  }
}

// The free is the program's only wait.
void ReadAfterFree() {
  cudaStream_t stream = NewStream();
  uint8_t* result = nullptr;
  CHECK(cudaMallocHost(&result, 1));
  for (unsigned round = 1; round <= 8; ++round) {
    char* scratch = Allocate(round % 2 == 0 ? 256 : 32 * kMiB);
    Delay(20, stream);
    Write(scratch, 1, round, stream);
    CHECK(cudaMemcpyAsync(result, scratch, 1, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaFree(scratch));
    REQUIRE(*static_cast<volatile uint8_t*>(result) == round);
  }
}

void MemoryInfo() {
  constexpr size_t kSlack = 128 * kMiB;
  size_t before = 0;
  size_t total = 0;
  CHECK(cudaMemGetInfo(&before, &total));
  std::printf("total %zu\n", total);
  char* block = Allocate(4 * kGiB);
  REQUIRE(FreeBytes() <= before - 4 * kGiB + kSlack);
  CHECK(cudaFree(block));
  REQUIRE(FreeBytes() >= before - kSlack);
  // As a framework does that takes a share of what is free.
  CHECK(cudaFree(Allocate(FreeBytes() / 100 * 95)));
}

template <class Function>
Function DriverCall(const char* name) {
  void* function = nullptr;
  CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  REQUIRE(function != nullptr);
  return reinterpret_cast<Function>(function);
}

void Describe(const char* kind, void* block) {
  const auto start = reinterpret_cast<CUdeviceptr>(block);
  char* inside = static_cast<char*>(block) + 100;
  cudaPointerAttributes found{};
  CHECK(cudaPointerGetAttributes(&found, inside));
  std::printf("%s: type %d, device %d, on the device %d, on the host %d\n", kind, found.type,
              found.device, found.devicePointer == inside, found.hostPointer == inside);

  CUdeviceptr base = start;
  size_t bytes = 0;
  int result = DriverCall<PFN_cuMemGetAddressRange_v3020>("cuMemGetAddressRange")(&base, &bytes,
                                                                                  start + 100);
  std::printf("%s: address range: result %d, offset %llu, %zu bytes\n", kind, result, start - base,
              bytes);

  const auto get = DriverCall<PFN_cuPointerGetAttribute_v4000>("cuPointerGetAttribute");
  base = start;
  bytes = 0;
  get(&base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, start + 100);
  result = get(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, start + 100);
  std::printf("%s: range attributes: result %d, offset %llu, %zu bytes\n", kind, result,
              start - base, bytes);

  CUcontext context = nullptr;
  unsigned capable = 0;
  get(&context, CU_POINTER_ATTRIBUTE_CONTEXT, start);
  get(&capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, start);
  std::printf("%s: has a context %d, can be shared %u\n", kind, context != nullptr, capable);
}

void Attributes() {
  char on_the_stack[256] = {};
  void* pinned = nullptr;
  void* managed = nullptr;
  for (int i = 0; i < 2; ++i) {  // so that none is the first in its segment
    Allocate(1000);
    CHECK(cudaMallocHost(&pinned, 4096));
    CHECK(cudaMallocManaged(&managed, 4096));
  }
  Describe("small", Allocate(1000));
  Describe("large", Allocate(5 * kMiB + 1));
  Describe("pinned", pinned);
  Describe("managed", managed);
  Describe("unknown", on_the_stack);
}

// `during` runs in the middle of the capture.
template <class During>
void CaptureAndReplay(cudaStreamCaptureMode mode, During during) {
  constexpr size_t kBytes = 4 * kMiB;
  cudaStream_t stream = NewStream();
  char* output = Allocate(kBytes);
  CHECK(cudaFreeAsync(AllocateOn(stream, kBytes), stream));  // for a cache to offer

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  size_t nodes = 0;
  CHECK(cudaStreamBeginCapture(stream, mode));
  char* scratch = AllocateOn(stream, kBytes);
  Write(scratch, kBytes, 7, stream);
  during();
  CHECK(cudaMemcpyAsync(output, scratch, kBytes, cudaMemcpyDeviceToDevice, stream));
  CHECK(cudaFreeAsync(scratch, stream));
  CHECK(cudaStreamEndCapture(stream, &graph));
  CHECK(cudaGraphGetNodes(graph, nullptr, &nodes));
  CHECK(cudaGraphInstantiate(&executable, graph));
  std::printf("%zu nodes\n", nodes);

  for (unsigned round = 0; round < 3; ++round) {
    char* canary = AllocateOn(stream, kBytes);
    Write(canary, kBytes, round, stream);
    Write(output, kBytes, round, stream);
    CHECK(cudaGraphLaunch(executable, stream));
    Expect(output, kBytes, 7, stream);
    Expect(canary, kBytes, round, stream);
    CHECK(cudaFreeAsync(canary, stream));
  }
  CHECK(cudaStreamSynchronize(stream));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaFree(output));
}

void Capture() {
  CaptureAndReplay(cudaStreamCaptureModeGlobal, [] {});
}

void RelaxedCapture() {
  char* before = Allocate(kMiB);
  char* during = nullptr;
  CaptureAndReplay(cudaStreamCaptureModeRelaxed, [&] {
    SHOW(cudaMalloc(&during, kMiB));
    SHOW(cudaFree(before));
  });
  SHOW(cudaFree(during));
}

// A new stream may get the handle of one whose work is still queued.
void DestroyedStreams() {
  for (unsigned round = 0; round < 40; ++round) {
    cudaStream_t stream = NewStream();
    char* block = AllocateOn(stream, kMiB);
    Write(block, kMiB, round, stream);
    Delay(5, stream);
    Expect(block, kMiB, round, stream);
    CHECK(cudaFreeAsync(block, stream));
    CHECK(cudaStreamDestroy(stream));
  }
}

void Reset() {
  const size_t before = FreeBytes();
  for (unsigned round = 0; round < 3; ++round) {
    void* pinned = nullptr;
    void* managed = nullptr;
    cudaStream_t stream = NewStream();
    CHECK(cudaFree(Allocate(kGiB)));
    CHECK(cudaFreeAsync(AllocateOn(stream, kMiB), stream));
    CHECK(cudaMallocHost(&pinned, kMiB));
    CHECK(cudaMallocManaged(&managed, kMiB));
    for (void* left_live : {static_cast<void*>(Allocate(2 * kGiB)), pinned, managed}) {
      Write(left_live, kMiB, round, stream);
      Expect(left_live, kMiB, round, stream);
    }
    RequireNoWrongBytes();
    CHECK(cudaDeviceReset());
    REQUIRE(FreeBytes() >= before - 256 * kMiB);
  }
}

// What was freed must serve the allocations that the driver makes for itself.
void Full() {
  const auto fill_and_free = [] {
    std::vector<void*> blocks;
    for (const size_t bytes : {4 * kGiB, 64 * kMiB}) {
      for (void* block = nullptr; cudaMalloc(&block, bytes) == cudaSuccess;)
        blocks.push_back(block);
    }
    REQUIRE(cudaGetLastError() == cudaErrorMemoryAllocation);
    for (void* block : blocks) CHECK(cudaFree(block));
  };
  fill_and_free();
  UseALargeStack<<<1, 1>>>(1);
  SHOW(cudaGetLastError());
  fill_and_free();
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  SHOW(cudaMallocArray(&array, &format, 32768, 32768));
  fill_and_free();
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 32768));
}

// It passes only under limit=1GiB.
void Limit() {
  size_t free = 0;
  size_t total = 0;
  void* block = nullptr;
  const auto is_refused = [](cudaError_t result) {
    return result == cudaErrorMemoryAllocation && cudaGetLastError() == result;
  };
  CHECK(cudaMemGetInfo(&free, &total));
  REQUIRE(free <= kGiB && total <= kGiB);
  REQUIRE(is_refused(cudaMalloc(&block, 2 * kGiB)));
  char* held = Allocate(768 * kMiB);
  cudaMemPool_t pool = NewPool();
  REQUIRE(is_refused(cudaMalloc(&block, 512 * kMiB)));
  REQUIRE(is_refused(cudaMallocAsync(&block, 512 * kMiB, nullptr)));
  REQUIRE(is_refused(cudaMallocFromPoolAsync(&block, 512 * kMiB, pool, nullptr)));
  CHECK(cudaFree(held));
  CHECK(cudaMallocFromPoolAsync(&block, 768 * kMiB, pool, nullptr));
  REQUIRE(is_refused(cudaMalloc(&held, 512 * kMiB)));
  CHECK(cudaFreeAsync(block, nullptr));
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaFree(Allocate(768 * kMiB)));
}

// ---- Legacy IPC ----

constexpr size_t kSharedBytes = 1000;
constexpr int kRefused = 3;

// The handle comes on the standard input. Reads one pattern and writes another.
void Import() {
  cudaIpcMemHandle_t handle{};
  void* block = nullptr;
  REQUIRE(read(STDIN_FILENO, &handle, sizeof(handle)) == sizeof(handle));
  if (cudaIpcOpenMemHandle(&block, handle, cudaIpcMemLazyEnablePeerAccess) != cudaSuccess) {
    std::exit(kRefused);
  }
  Expect(block, kSharedBytes, 1);
  Write(block, kSharedBytes, 2);
  RequireNoWrongBytes();
  CHECK(cudaIpcCloseMemHandle(block));
}

// Returns the importer's exit status.
int RunImporter(const cudaIpcMemHandle_t& handle, bool preloaded) {
  const std::string command = std::string(preloaded ? "" : "LD_PRELOAD= ") + "/proc/" +
                              std::to_string(getpid()) + "/exe import >&2";
  FILE* importer = popen(command.c_str(), "w");
  REQUIRE(importer != nullptr && std::fwrite(&handle, sizeof(handle), 1, importer) == 1);
  const int status = pclose(importer);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void Export(std::initializer_list<size_t> sizes, bool preloaded, bool may_refuse) {
  for (const size_t bytes : sizes) {
    char* neighbour = Allocate(bytes);
    char* block = Allocate(bytes);
    cudaIpcMemHandle_t handle{};
    Write(neighbour, bytes, 3);
    Write(block, kSharedBytes, 1);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaIpcGetMemHandle(&handle, block));
    const int status = RunImporter(handle, preloaded);
    std::fprintf(stderr, "the importer of %zu bytes ended with %d\n", bytes, status);
    REQUIRE(status == 0 || (may_refuse && status == kRefused));
    Expect(block, kSharedBytes, status == 0 ? 2 : 1);
    Expect(neighbour, bytes, 3);
    CHECK(cudaFree(block));
    CHECK(cudaFree(neighbour));
  }
}

void Ipc() { Export({kSharedBytes, 65 * kMiB}, /*preloaded=*/true, /*may_refuse=*/false); }
void IpcToAStranger() { Export({kSharedBytes}, /*preloaded=*/false, /*may_refuse=*/false); }
void IpcOrARefusal() { Export({kSharedBytes}, /*preloaded=*/false, /*may_refuse=*/true); }

void Pairs() {
  cudaStream_t stream = NewStream();
  void* block = nullptr;
  Time("cudaMalloc and cudaFree, 4 KiB", 1000, [] { CHECK(cudaFree(Allocate(4096))); });
  Time("cudaMalloc and cudaFree, 64 MiB", 300, [] { CHECK(cudaFree(Allocate(64 * kMiB))); });
  Time("the same with a kernel between", 300, [&] {
    block = Allocate(64 * kMiB);
    Write(block, kMiB, 0, stream);
    CHECK(cudaFree(block));
  });
  Time("cudaMallocAsync and cudaFreeAsync, 1 MiB", 20000,
       [&] { CHECK(cudaFreeAsync(AllocateOn(stream, kMiB), stream)); });
  Time("cudaMallocHost and cudaFreeHost, 16 MiB", 30, [&] {
    CHECK(cudaMallocHost(&block, 16 * kMiB));
    CHECK(cudaFreeHost(block));
  });
  Time("cudaMallocManaged and cudaFree, 16 MiB", 100, [&] {
    CHECK(cudaMallocManaged(&block, 16 * kMiB));
    CHECK(cudaFree(block));
  });
  Time("a launch", 20000, [&] { Delay(0, stream); });
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> scenarios = {{"plain", Plain},
                                                       {"threads", Threads},
                                                       {"errors", Errors},
                                                       {"pitched", Pitched},
                                                       {"ordered", Ordered},
                                                       {"pinned", Pinned},
                                                       {"managed", Managed},
                                                       {"attached", Attached},
                                                       {"read_after_free", ReadAfterFree},
                                                       {"memory_info", MemoryInfo},
                                                       {"attributes", Attributes},
                                                       {"capture", Capture},
                                                       {"relaxed_capture", RelaxedCapture},
                                                       {"destroyed_streams", DestroyedStreams},
                                                       {"reset", Reset},
                                                       {"full", Full},
                                                       {"limit", Limit},
                                                       {"import", Import},
                                                       {"ipc", Ipc},
                                                       {"ipc_to_a_stranger", IpcToAStranger},
                                                       {"ipc_or_a_refusal", IpcOrARefusal},
                                                       {"pairs", Pairs}};
  REQUIRE(count == 2 && scenarios.count(arguments[1]) == 1);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // what came before a crash is worth having
  LoadKernels();
  scenarios.at(arguments[1])();
  RequireNoWrongBytes();
  std::puts("no wrong bytes");
}
