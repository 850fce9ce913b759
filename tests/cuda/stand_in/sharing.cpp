// Entry points for sharing memory and events with other processes.

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "tests/cuda/stand_in/state.h"

namespace forebay::cuda {

using stand_in::Check;
using stand_in::Enter;
using stand_in::EventState;
using stand_in::Require;
using stand_in::State;

namespace {

// What an IPC handle holds. The simulated GPU leaves the end of its tokens empty.
struct Envelope {
  std::array<std::byte, 48> token;
  uint64_t bytes;
  int64_t process;
};

template <class Handle>
Handle Seal(const Sharing::Token& token, size_t bytes) {
  auto envelope = std::bit_cast<Envelope>(token);
  Require(envelope.bytes == 0 && envelope.process == 0, kNotSupported, "the token is too long");
  envelope.bytes = bytes;
  envelope.process = getpid();
  return std::bit_cast<Handle>(envelope);
}

template <class Handle>
std::pair<Sharing::Token, size_t> Unseal(const Handle& handle) {
  auto envelope = std::bit_cast<Envelope>(handle);
  Require(std::exchange(envelope.process, 0) != getpid(), kInvalidContext,
          "the handle is for other processes");
  const size_t bytes = std::exchange(envelope.bytes, 0);
  return {std::bit_cast<Sharing::Token>(envelope), bytes};
}

Sharing& SharingOf(State& state, bool supported) {
  Require(supported, kNotSupported, "the device cannot share that way");
  state.ForbidUnsafeCall();
  return *Check(state.Current().sim->sharing());
}

}  // namespace

Result cuMemExportToShareableHandle(void* descriptor, CUmemGenericAllocationHandle native,
                                    HandleType type, unsigned long long flags) {
  return Enter(__func__, [&](State& state) {
    Sharing& sharing = SharingOf(state, state.settings.shareable_handles);
    const VirtualMemory::Handle handle{native};
    Require(flags == 0, kInvalidValue, "flags must be 0");
    Require(type == HandleType::kPosixFd && state.Current().exportable_handles.contains(handle),
            kInvalidValue, "the handle was not created for that type");
    *static_cast<int*>(descriptor) = Check(sharing.ExportHandle(handle));
  });
}

Result cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                      HandleType type) {
  return Enter(__func__, [&](State& state) {
    Sharing& sharing = SharingOf(state, state.settings.shareable_handles);
    const auto descriptor = static_cast<int>(ToAddress(shareable));
    struct stat file{};
    Require(type == HandleType::kPosixFd && fstat(descriptor, &file) == 0, kInvalidValue,
            "that is no open descriptor");
    *handle = static_cast<CUmemGenericAllocationHandle>(
        Check(sharing.ImportHandle(descriptor, file.st_size)));
  });
}

Result cuIpcGetMemHandle(IpcMemoryHandle* handle, CUdeviceptr address) {
  return Enter(__func__, [&](State& state) {
    Sharing& sharing = SharingOf(state, state.settings.ipc);
    const auto& allocations = state.Current().allocations;
    const auto found = allocations.find(address);
    Require(found != allocations.end() && found->second.kind == stand_in::Allocation::Kind::kDevice,
            kInvalidValue, "not the start of memory from cuMemAlloc");
    const size_t bytes = found->second.bytes;
    *handle =
        Seal<IpcMemoryHandle>(Check(sharing.ExportAllocation({address, address + bytes})), bytes);
  });
}

Result cuIpcOpenMemHandle_v2(CUdeviceptr* address, IpcMemoryHandle handle, unsigned flags) {
  return Enter(__func__, [&](State& state) {
    Sharing& sharing = SharingOf(state, state.settings.ipc);
    Require(flags == kIpcLazyPeerAccess, kInvalidValue, "the one flag is required");
    const auto [token, bytes] = Unseal(handle);
    auto& imports = state.Current().imports;
    if (!imports.contains(token)) {
      const Address begin = Check(sharing.ImportAllocation(token, bytes));
      imports[token].range = {begin, begin + bytes};
    }
    ++imports[token].opens;
    *address = imports[token].range.begin;
  });
}

Result cuIpcCloseMemHandle(CUdeviceptr address) {
  return Enter(__func__, [&](State& state) {
    Sharing& sharing = SharingOf(state, state.settings.ipc);
    auto& imports = state.Current().imports;
    const auto found = std::ranges::find(
        imports, address, [](const auto& entry) { return entry.second.range.begin; });
    Require(found != imports.end(), kInvalidValue, "not from cuIpcOpenMemHandle");
    if (--found->second.opens > 0) return;
    Check(sharing.CloseAllocation(imports.extract(found).mapped().range));
  });
}

Result cuIpcGetEventHandle(IpcEventHandle* handle, CUevent native) {
  return Enter(__func__, [&](State& state) {
    SharingOf(state, state.settings.ipc);
    const EventState& event = state.FindEvent(native);
    Require(event.token.has_value(), kInvalidHandle, "the event is not an interprocess one");
    *handle = Seal<IpcEventHandle>(event.token.value(), 0);
  });
}

Result cuIpcOpenEventHandle(CUevent* native, IpcEventHandle handle) {
  return Enter(__func__, [&](State& state) {
    Event event = Check(SharingOf(state, state.settings.ipc).OpenSharedEvent(Unseal(handle).first));
    *native = state.NewHandle<CUevent>();
    state.events[*native] = {.gpu = &state.Current(), .sim = event, .recorded = true};
  });
}

}  // namespace forebay::cuda
