// An all-reduce between buffers of a communication pool, which registers its segments with NCCL.
// There is one rank, so that one GPU will do; each rank of a larger job would do the same.
#include <forebay/pools.h>
#include <nccl.h>

#include <map>

#include "example.h"

namespace {

constexpr std::size_t kCount = std::size_t{1} << 20;

std::string NameOf(ncclResult_t status) {
  switch (status) {
    NAME_CASE(ncclUnhandledCudaError);
    NAME_CASE(ncclSystemError);
    NAME_CASE(ncclInternalError);
    NAME_CASE(ncclInvalidArgument);
    NAME_CASE(ncclInvalidUsage);
    NAME_CASE(ncclRemoteError);
    NAME_CASE(ncclInProgress);
    default:
      return ncclGetErrorString(status);
  }
}

// The pool's hooks. They are called through C, so they report a failure without throwing.
struct Registry {
  static int Add(void* context, void* segment, std::size_t bytes) {
    auto& self = *static_cast<Registry*>(context);
    void* handle = nullptr;
    self.Note("ncclCommRegister", ncclCommRegister(self.communicator, segment, bytes, &handle));
    if (self.failed) return 1;
    self.handles[segment] = handle;
    return 0;
  }

  static void Remove(void* context, void* segment, std::size_t /*bytes*/) {
    auto& self = *static_cast<Registry*>(context);
    self.Note("ncclCommDeregister", ncclCommDeregister(self.communicator, self.handles[segment]));
    self.handles.erase(segment);
  }

  void Note(const char* call, ncclResult_t status) {
    if (status == ncclSuccess) return;
    std::cerr << call << " failed: " << NameOf(status) << '\n';
    failed = true;
  }

  ncclComm_t communicator = nullptr;
  std::map<void*, void*> handles;  // by segment
  bool failed = false;
};

void AllReduce(forebay::Device gpu) {
  Registry registry;
  CHECK(ncclCommInitAll(&registry.communicator, 1, nullptr));

  forebay_pool_spec spec{};
  spec.name = "nccl";
  spec.communication = 1;
  spec.segment_added = Registry::Add;
  spec.segment_removed = Registry::Remove;
  spec.context = &registry;
  forebay_pool* pool = nullptr;
  CHECK(forebay_pool_create_from(gpu.get(), &spec, sizeof spec, &pool));

  const forebay::Stream stream(gpu);
  const std::vector<float> values = SmallNumbers(kCount, 11);
  {
    // Code that knows only the default pool now gets registered memory.
    CHECK(forebay_pool_push(pool));
    const forebay::Buffer input = Upload(forebay::Pool(gpu), values, stream);
    const forebay::Buffer sum = Upload(forebay::Pool(gpu), std::vector<float>(kCount), stream);
    CHECK(forebay_pool_pop(pool));

    CHECK(ncclAllReduce(input.data(), sum.data(), kCount, ncclFloat, ncclSum, registry.communicator,
                        Native(stream)));
    Expect(Download(sum, stream) == values, "the sum over one rank to be its input");
  }
  const std::size_t segments = registry.handles.size();
  CHECK(forebay_pool_destroy(pool));
  Expect(segments > 0 && registry.handles.empty() && !registry.failed,
         "each segment to be registered, and then deregistered");
  CHECK(ncclCommDestroy(registry.communicator));
  std::cout << "NCCL gave the right sum; segments registered: " << segments << '\n';
}

}  // namespace

int main() { return RunExample(AllReduce); }
