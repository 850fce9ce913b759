// The allocations that the driver serves. They count toward the limit and in the summary.
#include <algorithm>
#include <span>

#include "preload/gpu/interposer.h"

namespace forebay::preload {
namespace {

// The classic formats. A packed or compressed one is taken for a byte in each channel.
size_t BytesOfChannel(unsigned format) {
  switch (format) {
    case 0x02:
    case 0x09:
    case 0x10:
      return 2;
    case 0x03:
    case 0x0a:
    case 0x20:
      return 4;
    default:
      return 1;
  }
}

// Without the driver's padding, or a mipmap's smaller levels. An unused dimension is 0.
size_t BytesOfArray(Extent extent, size_t element) {
  return Product({extent.width, std::max<size_t>(extent.height, 1),
                  std::max<size_t>(extent.depth, 1), element});
}

}  // namespace

// The call puts the allocation's pointer or handle in `name`.
Result Interposer::Pass(const Call& call, const Request& request, void* const* name,
                        Ledger::Sort sort) {
  Gpu* const gpu = request.gpu;
  const Kind kind = request.kind;
  const size_t bytes = request.bytes;
  if (gpu == nullptr || name == nullptr || bytes == 0) return Retry(call);
  std::shared_ptr<Charge> charge;
  if (kind < kPinned) {
    const forebay_status status = gpu->Charge(bytes);
    if (status == FOREBAY_OUT_OF_MEMORY || status == FOREBAY_BAD_OPTION) {
      return vendor_.Refuse(ResultOf(status));
    }
    const bool outlasts =
        sort == Ledger::Sort::kHandle || (kind == kOrdered && vendor_.OrderedBlocksOutlastAReset());
    if (status == FOREBAY_OK) charge = std::make_shared<Charge>(*gpu, bytes, !outlasts);
  }
  const Result result = Retry(call);
  if (result != Result::kSuccess) return result;
  gpu->CountPassed(kind);
  if (charge != nullptr) ledger_.Add({sort, ToWord(*name)}, std::move(charge));
  return result;
}

Result Interposer::AllocateFromPool(const Call& call, void** pointer, size_t bytes, void* /*pool*/,
                                    forebay_stream stream) {
  return Pass(call, {contexts_.OfStream(call.Resolve(stream)), kOrdered, bytes}, pointer);
}

// The pool may have properties that the program relies on.
Result Interposer::ChoosePool(const Call& call) {
  const Result result = call.Pass();
  if (result == Result::kSuccess) pools_are_customised_ = true;
  return result;
}

// The access is to the blocks that the pool has given so far too, and Forebay may have given those.
Result Interposer::OpenPoolTo(const Call& call, void* /*pool*/, const PoolAccess* accesses,
                              size_t count) {
  const Result result = ChoosePool(call);
  if (result != Result::kSuccess) return result;
  for (const auto& [location, flags] : std::span(accesses, count)) {
    if (location.type != Location::kDevice || flags == 0) continue;
    if (Gpu* const peer = contexts_.OnGpu(location.ordinal)) contexts_.AdmitEverywhere(*peer);
  }
  return result;
}

Result Interposer::CreateHandle(const Call& call, void** handle, size_t bytes,
                                const HandleProperties* properties) {
  const bool on_gpu = properties != nullptr && properties->location.type == Location::kDevice;
  Gpu* const gpu = on_gpu ? contexts_.OnGpu(properties->location.ordinal) : nullptr;
  return Pass(call, {gpu, kPlain, bytes}, handle, Ledger::Sort::kHandle);
}

// Libraries ask this to learn whether memory came from cuMemCreate, and would then map it again.
Result Interposer::RetainHandle(const Call& call, const Word* handle, void* pointer) {
  const Found found = Identify(pointer);
  if (found.freed || Describe(pointer, found)) return vendor_.Refuse(Result::kInvalidValue);
  const Result result = call.Pass();
  if (result != Result::kSuccess || found.block.address != nullptr) return result;
  if (std::shared_ptr<Charge> charge = ledger_.FindMapping(ToWord(pointer))) {
    ledger_.Add({Ledger::Sort::kHandle, *handle}, std::move(charge));
  }
  return result;
}

Result Interposer::ReleaseHandle(const Call& call, Word handle) {
  return ledger_.Release(call, {Ledger::Sort::kHandle, handle});
}

Result Interposer::Map(const Call& call, Word address, size_t /*bytes*/, size_t /*offset*/,
                       Word handle) {
  const Result result = Retry(call);
  if (result == Result::kSuccess) {
    ledger_.Add({Ledger::Sort::kMapping, address}, ledger_.Find({Ledger::Sort::kHandle, handle}));
  }
  return result;
}

Result Interposer::Unmap(const Call& call, Word address, size_t bytes) {
  return ledger_.Unmap(call, address, bytes);
}

Result Interposer::CreateArray(const Call& call, void** array, const ArrayShape* shape) {
  if (shape == nullptr) return call.Pass();
  const ArrayShape3D flat{shape->width, shape->height, 0, shape->format, shape->channels};
  return CreateArray3D(call, array, &flat);
}

Result Interposer::CreateArray3D(const Call& call, void** array, const ArrayShape3D* shape) {
  if (shape == nullptr) return call.Pass();
  const size_t bytes = BytesOfArray({shape->width, shape->height, shape->depth},
                                    BytesOfChannel(shape->format) * shape->channels);
  return Pass(call, {contexts_.Current(), kPlain, bytes}, array, Ledger::Sort::kArray);
}

Result Interposer::CreateChannels(const Call& call, void** array, const Channels* channels,
                                  size_t width, size_t height) {
  return CreateChannels3D(call, array, channels, {width, height, 0});
}

Result Interposer::CreateChannels3D(const Call& call, void** array, const Channels* channels,
                                    Extent extent) {
  if (channels == nullptr) return call.Pass();
  size_t bits = 0;
  for (const int each : channels->bits) bits += static_cast<size_t>(std::max(each, 0));
  return Pass(call, {contexts_.Current(), kPlain, BytesOfArray(extent, bits / 8)}, array,
              Ledger::Sort::kArray);
}

Result Interposer::DestroyArray(const Call& call, Word array) {
  return ledger_.Release(call, {Ledger::Sort::kArray, array});
}

}  // namespace forebay::preload
