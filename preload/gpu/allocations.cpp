// The allocations that Forebay serves, and their frees.
#include "preload/gpu/interposer.h"

namespace forebay::preload {
namespace {

// What NVIDIA's driver gives, and a multiple of what AMD's does.
constexpr size_t kPitchAlignment = 512;

size_t PitchOf(size_t width) {
  return width > SIZE_MAX - kPitchAlignment ? SIZE_MAX
                                            : (width + kPitchAlignment - 1) & -kPitchAlignment;
}

}  // namespace

// Under a capture, only the driver knows whether the call is allowed, or makes a graph's node.
[[gnu::always_inline]] inline std::optional<Result> Interposer::Serve(const Request& request,
                                                                      void** pointer) {
  const auto& [gpu, kind, bytes, stream] = request;
  if (gpu == nullptr || pointer == nullptr || bytes == 0 || contexts_.any_capture()) [[unlikely]] {
    return std::nullopt;
  }
  const forebay_status status = gpu->source(kind).Allocate(bytes, stream, pointer);
  if (status == FOREBAY_OK) [[likely]] {
    return Result::kSuccess;
  }
  if (status != FOREBAY_OUT_OF_MEMORY && status != FOREBAY_BAD_OPTION) return std::nullopt;
  return vendor_.Refuse(ResultOf(status));
}

[[gnu::always_inline]] inline Result Interposer::ServeOrPass(const Call& call,
                                                             const Request& request,
                                                             void** pointer) {
  const std::optional<Result> served = Serve(request, pointer);
  // With a copy, the request itself stays in registers.
  return served ? *served : Pass(call, Request(request), pointer);
}

Result Interposer::Allocate(const Call& call, void** pointer, size_t bytes) {
  return ServeOrPass(call, {contexts_.Current(), kPlain, bytes}, pointer);
}

Result Interposer::AllocateWith(const Call& call, void** pointer, size_t bytes, unsigned flags) {
  if (flags == 0) return Allocate(call, pointer, bytes);
  return Pass(call, {contexts_.Current(), kPlain, bytes}, pointer);
}

Result Interposer::AllocateRows(const Call& call, void** pointer, size_t* pitch, size_t width,
                                size_t rows) {
  if (pitch == nullptr) return call.Pass();
  const Request request{contexts_.Current(), kPlain, Product({PitchOf(width), rows})};
  const std::optional<Result> served = Serve(request, pointer);
  if (served == Result::kSuccess) *pitch = PitchOf(width);
  return served ? *served : Pass(call, request, pointer);
}

Result Interposer::AllocateElements(const Call& call, void** pointer, size_t* pitch, size_t width,
                                    size_t rows, unsigned element) {
  if (element != 4 && element != 8 && element != 16) return call.Pass();
  return AllocateRows(call, pointer, pitch, width, rows);
}

Result Interposer::AllocateSlices(const Call& call, PitchedPointer* pitched, Extent extent) {
  if (pitched == nullptr) return call.Pass();
  const Result result = AllocateRows(call, &pitched->pointer, &pitched->pitch, extent.width,
                                     Product({extent.height, extent.depth}));
  if (result == Result::kSuccess) {
    pitched->width = extent.width;
    pitched->height = extent.height;
  }
  return result;
}

Result Interposer::AllocateManaged(const Call& call, void** pointer, size_t bytes, unsigned flags) {
  const Request request{contexts_.Current(), kManaged, bytes};
  return flags == kAttachGlobal ? ServeOrPass(call, request, pointer)
                                : Pass(call, request, pointer);
}

Result Interposer::AllocatePinned(const Call& call, void** pointer, size_t bytes) {
  return AllocatePinnedWith(call, pointer, bytes, 0);
}

// With unified addressing all pinned memory is portable and mapped. Other flags change caching.
Result Interposer::AllocatePinnedWith(const Call& call, void** pointer, size_t bytes,
                                      unsigned flags) {
  const Request request{contexts_.Current(), kPinned, bytes};
  if ((flags & ~(kPinnedPortable | kPinnedMapped)) != 0) return Pass(call, request, pointer);
  return ServeOrPass(call, request, pointer);
}

Result Interposer::AllocateOrdered(const Call& call, void** pointer, size_t bytes,
                                   forebay_stream stream) {
  stream = call.Resolve(stream);
  const Request request{contexts_.OfStream(stream), kOrdered, bytes, stream};
  if (pools_are_customised_.load(std::memory_order_relaxed)) [[unlikely]] {
    return Pass(call, Request(request), pointer);
  }
  return ServeOrPass(call, request, pointer);
}

Result Interposer::Free(const Call& call, void* pointer) {
  const Found found = Identify(pointer);
  if (found.source != nullptr && found.source->kind() == kPinned) return Result::kInvalidValue;
  return FreeFound(call, pointer, found);
}

Result Interposer::FreePinned(const Call& call, void* pointer) {
  const Found found = Identify(pointer);
  if (found.source != nullptr && found.source->kind() != kPinned) return Result::kInvalidValue;
  return FreeFound(call, pointer, found);
}

Result Interposer::FreeAny(const Call& call, void* pointer) {
  return FreeFound(call, pointer, Identify(pointer));
}

Result Interposer::FreeOrdered(const Call& call, void* pointer, forebay_stream stream) {
  const Found found = Identify(pointer);
  if (found.source == nullptr || found.block.address != pointer) [[unlikely]] {
    return FreeUnserved(call, pointer, found);
  }
  if (found.source->kind() == kPinned && vendor_.has_contexts()) [[unlikely]] {
    return Result::kInvalidValue;  // as from CUDA, though HIP takes it
  }
  stream = call.Resolve(stream);
  // A graph may free only what a graph has allocated.
  if (contexts_.any_capture() && vendor_.IsCapturing(stream)) [[unlikely]] {
    return vendor_.Refuse(Result::kInvalidValue);
  }
  const Source& source = *found.source;
  const Gpu* const user = contexts_.OfStream(stream);
  shares_.Forget(pointer);
  if (user == &source.gpu()) [[likely]] {
    return Conclude(source, forebay_free_on(pointer, stream));
  }
  const forebay_status status =
      forebay_record_peer(pointer, (user != nullptr ? *user : source.gpu()).device());
  return Conclude(source, status == FOREBAY_OK ? forebay_free(pointer) : status);
}

[[gnu::always_inline]] inline Result Interposer::FreeFound(const Call& call, void* pointer,
                                                           const Found& found) {
  if (found.source == nullptr || found.block.address != pointer) [[unlikely]] {
    return FreeUnserved(call, pointer, found);
  }
  const Source& source = *found.source;
  const bool simple =
      contexts_.has_one_gpu() && source.gpu().free_waits() && source.kind() < kPinned;
  const Result waited = simple ? contexts_.Await(source.gpu()) : AwaitUsers(pointer, source);
  if (waited != Result::kSuccess) return waited;
  shares_.Forget(pointer);
  return Conclude(source, forebay_free(pointer));
}

// The driver must never see a wrong pointer of Forebay's: it may be the start of a whole chunk.
Result Interposer::FreeUnserved(const Call& call, void* pointer, const Found& found) {
  if (found.source == nullptr && !found.freed) {
    return ledger_.Release(call, {Ledger::Sort::kPointer, ToWord(pointer)});
  }
  forebay_free(pointer);  // it fails, and in debug mode reports why
  return vendor_.Refuse(Result::kInvalidValue);
}

// Without free_waits, it only keeps the block from reuse until their work is complete.
Result Interposer::AwaitUsers(void* pointer, const Source& source) {
  contexts_.Current();  // which may be new to the interposer
  for (const Gpu* const user : contexts_.UsersOf(source)) {
    if (user->context() == Context::kNone) continue;
    if (!source.gpu().free_waits() && forebay_record_peer(pointer, user->device()) == FOREBAY_OK)
      continue;
    if (const Result result = contexts_.Await(*user); result != Result::kSuccess) return result;
  }
  return Result::kSuccess;
}

Result Interposer::Conclude(const Source& source, forebay_status freed) const {
  if (freed != FOREBAY_OK) return vendor_.Refuse(ResultOf(freed));
  source.CountFree();
  return Result::kSuccess;
}

}  // namespace forebay::preload
