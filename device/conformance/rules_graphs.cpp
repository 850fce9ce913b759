// Rules for graphs. A callback serves as work, since not every device can copy.
#include <atomic>
#include <thread>

#include "device/conformance/trial.h"

namespace forebay::conformance {
namespace {

// On the heap and never freed: if a rule fails, the device may still call back long after it.
std::atomic<int>* NewTally() {
  static auto* const tallies = new std::vector<std::unique_ptr<std::atomic<int>>>;
  return tallies->emplace_back(std::make_unique<std::atomic<int>>(0)).get();
}
void AddOne(void* tally) { ++*static_cast<std::atomic<int>*>(tally); }

Graphs::Nodes FrontierOf(Graphs& graphs, Stream stream) {
  return Must(graphs.Locate(stream)).value().frontier;
}

FOREBAY_RULE("captured work runs at each launch and not before") {
  auto& graphs = Need(device().graphs());
  auto* const runs = NewTally();
  Stream stream = NewStream();
  Must(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  REQUIRE(Must(device().InspectStream(stream)).capturing);
  Must(device().EnqueueCallback(stream, AddOne, runs));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  REQUIRE(!Must(device().InspectStream(stream)).capturing);
  Must(device().Synchronize());
  REQUIRE(*runs == 0);
  Must(graphs.LaunchGraph(graph, stream));
  Must(graphs.LaunchGraph(graph, nullptr));
  Must(graphs.DestroyGraph(graph));
  Must(device().Synchronize());
  REQUIRE(*runs == 2);
}

FOREBAY_RULE("frontiers and dependencies follow a fork and a join") {
  auto& graphs = Need(device().graphs());
  Stream origin = NewStream();
  Stream side = NewStream();
  const auto add_node = [&](Stream stream) {
    Must(device().EnqueueCallback(stream, AddOne, NewTally()));
    const Graphs::Nodes frontier = FrontierOf(graphs, stream);
    REQUIRE(frontier.size() == 1U);
    return frontier.at(0);
  };
  Must(graphs.BeginCapture(origin, FOREBAY_CAPTURE_GLOBAL));
  REQUIRE(FrontierOf(graphs, origin).empty());
  REQUIRE(!Must(graphs.Locate(side)));
  REQUIRE(!Must(graphs.Locate(nullptr)));
  const Graphs::Node root = add_node(origin);
  Must(device().WaitEvent(side, Recorded(origin)));
  const Graphs::Node left = add_node(origin);
  const Graphs::Node right = add_node(side);
  Must(device().WaitEvent(origin, Recorded(side)));
  const Graphs::Node last = add_node(origin);
  REQUIRE(Must(graphs.Dependencies(root)).empty());
  REQUIRE(Must(graphs.Dependencies(right)) == Graphs::Nodes{root});
  REQUIRE(std::ranges::is_permutation(Must(graphs.Dependencies(last)), std::array{left, right}));
  Must(graphs.DestroyGraph(Must(graphs.EndCapture(origin))));
}

FOREBAY_RULE("a stream that is joined back at once stays in the capture until its end") {
  auto& graphs = Need(device().graphs());
  Stream origin = NewStream();
  Stream watcher = NewStream();
  std::optional<uint64_t> previous;
  for (int round = 0; round < 2; ++round) {
    Must(graphs.BeginCapture(origin, FOREBAY_CAPTURE_GLOBAL));
    const uint64_t capture = Must(graphs.Locate(origin)).value().capture;
    REQUIRE(std::exchange(previous, capture) != capture);
    Must(device().WaitEvent(watcher, Recorded(origin)));
    Must(device().WaitEvent(origin, Recorded(watcher)));
    Must(device().EnqueueCallback(origin, AddOne, NewTally()));
    REQUIRE(Must(graphs.Locate(watcher)).value().capture == capture);
    Must(graphs.DestroyGraph(Must(graphs.EndCapture(origin))));
    REQUIRE(!Must(graphs.Locate(watcher)));
  }
}

FOREBAY_RULE("a capture that fails is over all the same") {
  auto& graphs = Need(device().graphs());
  AllowViolations();
  Stream origin = NewStream();
  Stream side = NewStream();
  for (const bool invalidated : {false, true}) {
    auto* const gone = NewTally();
    Must(graphs.BeginCapture(origin, FOREBAY_CAPTURE_RELAXED));
    Must(graphs.WhenGone(origin, AddOne, gone));
    if (invalidated) {
      REQUIRE(!device().QueryStream(origin).ok());
      REQUIRE(CodeOf(graphs.Locate(origin).status()) == FOREBAY_STREAM_CAPTURING);
      REQUIRE(Must(device().InspectStream(origin)).capturing);
    } else {
      Must(device().WaitEvent(side, Recorded(origin)));
      Must(device().EnqueueCallback(side, AddOne, NewTally()));  // and never joined
    }
    REQUIRE(!graphs.EndCapture(origin).ok());
    REQUIRE(!Must(graphs.Locate(origin)));
    REQUIRE(!Must(graphs.Locate(side)));
    REQUIRE(Eventually([&] { return device().QueryStream(origin).ok() && *gone == 1; }));
  }
}

FOREBAY_RULE("other calls on any thread leave a capture of any mode alone") {
  auto& graphs = Need(device().graphs());
  Stream captured = NewStream();
  Stream other = NewStream();
  const auto other_calls = [&] {
    Event event = Recorded(other);
    Must(device().QueryEvent(event));
    Must(device().QueryStream(other));
    Must(device().SynchronizeEvent(event));
    Must(device().SynchronizeStream(other));
    Must(device().Memory());
    for (MemorySource* source : Sources()) {
      Must(source->Free(At(Must(source->Allocate(kMiB)), kMiB)));
    }
    if (!device().virtual_memory().ok()) return;
    const Range range = NewReservation();
    MapPage(range);
    Must(Must(device().virtual_memory())->Unmap(range));
  };
  for (const auto mode :
       {FOREBAY_CAPTURE_GLOBAL, FOREBAY_CAPTURE_THREAD_LOCAL, FOREBAY_CAPTURE_RELAXED}) {
    Must(graphs.BeginCapture(captured, mode));
    other_calls();
    std::thread(other_calls).join();
    Must(graphs.DestroyGraph(Must(graphs.EndCapture(captured))));
  }
}

FOREBAY_RULE("a graph is gone once destroyed and its launches are complete") {
  auto& graphs = Need(device().graphs());
  auto* const gone = NewTally();
  Stream stream = NewStream();
  Must(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  Must(graphs.WhenGone(stream, AddOne, gone));
  Must(device().EnqueueCallback(stream, AddOne, NewTally()));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  // A GPU may upload a graph at its first launch, and wait to do so.
  Must(graphs.LaunchGraph(graph, stream));
  Must(device().Synchronize());

  Hold(stream);
  Must(graphs.LaunchGraph(graph, stream));
  Must(graphs.DestroyGraph(graph));
  REQUIRE(StaysPending(Recorded(stream)));
  REQUIRE(*gone == 0);
  Release();
  REQUIRE(Eventually([&] { return device().QueryStream(stream).ok() && *gone == 1; }));
}

FOREBAY_RULE("a graph replays on whatever is mapped at its addresses") {
  auto& graphs = Need(device().graphs());
  auto& pages = Need(device().virtual_memory());
  auto& copier = Need(device().copies());
  const Range range = NewReservation();
  const Range result = NewMemory(4);
  Stream stream = NewStream();
  MapPage(range);
  Must(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  Must(copier.Fill(range.begin, 9, 2, stream));
  Must(copier.CopyWithin(result.begin, range.begin, 4, stream));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  for (const uint8_t value : Bytes{1, 2}) {
    Must(pages.Unmap(range));
    MapPage(range);
    Must(copier.Fill(range.begin, value, 4, stream));
    Must(graphs.LaunchGraph(graph, stream));
    REQUIRE(Read(device(), result, stream) == (Bytes{9, 9, value, value}));
  }
  Must(graphs.DestroyGraph(graph));
  Must(pages.Unmap(range));
}

}  // namespace
}  // namespace forebay::conformance
