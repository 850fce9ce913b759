#include "device/cuda/cuda_graphs.h"

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "device/cuda/other_libraries.h"

namespace forebay::cuda {
namespace {

static_assert(CaptureMode{FOREBAY_CAPTURE_GLOBAL} == CaptureMode::kGlobal &&
              CaptureMode{FOREBAY_CAPTURE_THREAD_LOCAL} == CaptureMode::kThreadLocal &&
              CaptureMode{FOREBAY_CAPTURE_RELAXED} == CaptureMode::kRelaxed);

CUgraphExec Executable(Graphs::Graph graph) { return reinterpret_cast<CUgraphExec>(graph); }

void PollFor(std::chrono::milliseconds patience, absl::FunctionRef<bool()> condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

struct CudaGraphs::Capture {
  uint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* frontier = nullptr;  // valid until the next call on the stream
  size_t frontier_size = 0;
};

absl::StatusOr<std::optional<CudaGraphs::Capture>> CudaGraphs::CaptureOf(Stream stream) {
  if (IsLegacy(stream)) return std::nullopt;
  CaptureStatus status = CaptureStatus::kNone;
  Capture capture;
  const auto ask = [&](const auto& entry, auto... edges) {
    return context_
        .AskInAnyMode(Result::kSuccess, entry, Native(stream), &status, &capture.id, &capture.graph,
                      &capture.frontier, edges..., &capture.frontier_size)
        .status();
  };
  // Unread, but a query that leaves out the data of a programmatic edge fails.
  const EdgeData* edges = nullptr;
  FOREBAY_RETURN_IF_ERROR(driver_.version >= kFirstDriverWithEdgeData
                              ? ask(driver_.cuStreamGetCaptureInfo, &edges)
                              : ask(driver_.edgeless.cuStreamGetCaptureInfo));
  if (status == CaptureStatus::kNone) return std::nullopt;
  if (status == CaptureStatus::kActive) return capture;
  return CaptureIsInvalidated(stream, context_.device_name());
}

absl::StatusOr<std::optional<Graphs::Position>> CudaGraphs::Locate(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(const auto capture, CaptureOf(stream));
  if (!capture) return std::nullopt;
  return Position{capture->id, ToNodes(capture->frontier, capture->frontier_size)};
}

absl::StatusOr<Graphs::Nodes> CudaGraphs::Dependencies(Node node) {
  auto* const native = reinterpret_cast<CUgraphNode>(node);
  // A programmatic edge counts as a dependency like any other.
  // Asking for the count alone would leave out the edge data, so this guesses until there is room.
  for (size_t room = 8;; room *= 4) {
    std::vector<CUgraphNode> found(room);
    std::vector<EdgeData> edges(room);
    size_t count = room;
    FOREBAY_RETURN_IF_ERROR(driver_.version >= kFirstDriverWithEdgeData
                                ? context_.Call(driver_.cuGraphNodeGetDependencies, native,
                                                found.data(), edges.data(), &count)
                                : context_.Call(driver_.edgeless.cuGraphNodeGetDependencies, native,
                                                found.data(), &count));
    if (count < room) return ToNodes(found.data(), count);
  }
}

absl::Status CudaGraphs::WhenGone(Stream stream, void (*function)(void*), void* context) {
  FOREBAY_ASSIGN_OR_RETURN(const auto capture, CaptureOf(stream));
  if (!capture) {
    return Error(FOREBAY_INVALID_ARGUMENT, "stream %p of %s is not capturing", stream,
                 context_.device_name());
  }
  NoteCapture();
  auto owned = std::make_unique<Farewell>(Farewell{function, context});
  CUuserObject object = nullptr;
  FOREBAY_RETURN_IF_ERROR(context_.Call(driver_.cuUserObjectCreate, &object, owned.get(),
                                        &Farewell::Run, 1U, kUserObjectNoDestructorSync));
  Farewell* const farewell = owned.release();
  absl::Status moved =
      context_.Call(driver_.cuGraphRetainUserObject, capture->graph, object, 1U, kUserObjectMove);
  if (!moved.ok()) {
    farewell->function = nullptr;
    context_.Call(driver_.cuUserObjectRelease, object, 1U).IgnoreError();
  }
  return moved;
}

// The driver runs the destructors of user objects on a thread of its own, and no call waits for it.
// An object that is released now queues behind those that the driver has let go of, so its
// destructor shows that the thread has caught up, however busy the machine is. Nothing says how
// soon the driver lets go of a graph that has finished, so it gets a moment more.
void CudaGraphs::AwaitDueCalls(absl::FunctionRef<bool()> enough) {
  using Flag = std::shared_ptr<std::atomic<bool>>;
  constexpr std::chrono::seconds kForTheThread(2);
  constexpr std::chrono::milliseconds kForTheDriver(20);
  const auto raise = [](void* owned) { **std::unique_ptr<Flag>(static_cast<Flag*>(owned)) = true; };

  const Flag caught_up = std::make_shared<std::atomic<bool>>(false);
  auto reference = std::make_unique<Flag>(caught_up);
  CUuserObject marker = nullptr;
  const absl::Status created = context_.Call(driver_.cuUserObjectCreate, &marker, reference.get(),
                                             +raise, 1U, kUserObjectNoDestructorSync);
  if (!created.ok()) return;
  reference.release();  // NOLINT(bugprone-unused-return-value): the destructor deletes it
  if (!context_.Call(driver_.cuUserObjectRelease, marker, 1U).ok()) return;
  PollFor(kForTheThread, [&] { return caught_up->load(); });
  PollFor(kForTheDriver, enough);
}

absl::Status CudaGraphs::BeginCapture(Stream stream, forebay_capture_mode mode) {
  return context_.Queue(stream, driver_.cuStreamBeginCapture, Native(stream),
                        static_cast<CaptureMode>(mode));
}

absl::StatusOr<Graphs::Graph> CudaGraphs::EndCapture(Stream stream) {
  CUgraph graph = nullptr;
  FOREBAY_RETURN_IF_ERROR(
      context_.Queue(stream, driver_.cuStreamEndCapture, Native(stream), &graph));
  CUgraphExec executable = nullptr;
  const absl::Status made =
      context_.Call(driver_.cuGraphInstantiateWithFlags, &executable, graph, /*flags=*/0ULL);
  // The executable has its own references to the user objects.
  context_.Call(driver_.cuGraphDestroy, graph).IgnoreError();
  FOREBAY_RETURN_IF_ERROR(made);
  return Graph{ToAddress(executable)};
}

absl::Status CudaGraphs::LaunchGraph(Graph graph, Stream stream) {
  // Not Queue: a first launch uploads the graph, which may allocate.
  return context_.CallOn(stream, driver_.cuGraphLaunch, Executable(graph), Native(stream));
}

absl::Status CudaGraphs::DestroyGraph(Graph graph) {
  return context_.Call(driver_.cuGraphExecDestroy, Executable(graph));
}

}  // namespace forebay::cuda
