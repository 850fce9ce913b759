// Rules for graphs. A callback serves as work, since not every device can copy.
#include <atomic>
#include <thread>

#include "tests/device/conformance.h"
#include "tests/support/status.h"

namespace forebay::test {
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

TEST_P(Conformance, CapturedWorkRunsAtEachLaunchAndNotBefore) {
  SKIP_WITHOUT(graphs, graphs);
  auto* const runs = NewTally();
  Stream stream = NewStream();
  ASSERT_OK(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  EXPECT_TRUE(Must(device().InspectStream(stream)).capturing);
  EXPECT_OK(device().EnqueueCallback(stream, AddOne, runs));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  EXPECT_FALSE(Must(device().InspectStream(stream)).capturing);
  EXPECT_OK(device().Synchronize());
  EXPECT_EQ(*runs, 0);
  EXPECT_OK(graphs.LaunchGraph(graph, stream));
  EXPECT_OK(graphs.LaunchGraph(graph, nullptr));
  EXPECT_OK(graphs.DestroyGraph(graph));
  EXPECT_OK(device().Synchronize());
  EXPECT_EQ(*runs, 2);
}

TEST_P(Conformance, FrontiersAndDependenciesFollowAForkAndAJoin) {
  SKIP_WITHOUT(graphs, graphs);
  Stream origin = NewStream();
  Stream side = NewStream();
  const auto add_node = [&](Stream stream) {
    EXPECT_OK(device().EnqueueCallback(stream, AddOne, NewTally()));
    const Graphs::Nodes frontier = FrontierOf(graphs, stream);
    EXPECT_EQ(frontier.size(), 1U);
    return frontier.at(0);
  };
  ASSERT_OK(graphs.BeginCapture(origin, FOREBAY_CAPTURE_GLOBAL));
  EXPECT_THAT(FrontierOf(graphs, origin), testing::IsEmpty());
  EXPECT_FALSE(Must(graphs.Locate(side)));
  EXPECT_FALSE(Must(graphs.Locate(nullptr)));
  const Graphs::Node root = add_node(origin);
  EXPECT_OK(device().WaitEvent(side, Recorded(origin)));
  const Graphs::Node left = add_node(origin);
  const Graphs::Node right = add_node(side);
  EXPECT_OK(device().WaitEvent(origin, Recorded(side)));
  const Graphs::Node last = add_node(origin);
  EXPECT_THAT(Must(graphs.Dependencies(root)), testing::IsEmpty());
  EXPECT_EQ(Must(graphs.Dependencies(right)), Graphs::Nodes{root});
  EXPECT_THAT(Must(graphs.Dependencies(last)), testing::UnorderedElementsAre(left, right));
  EXPECT_OK(graphs.DestroyGraph(Must(graphs.EndCapture(origin))));
}

TEST_P(Conformance, AStreamThatIsJoinedBackAtOnceStaysInTheCaptureUntilItsEnd) {
  SKIP_WITHOUT(graphs, graphs);
  Stream origin = NewStream();
  Stream watcher = NewStream();
  std::optional<uint64_t> previous;
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(graphs.BeginCapture(origin, FOREBAY_CAPTURE_GLOBAL));
    const uint64_t capture = Must(graphs.Locate(origin)).value().capture;
    EXPECT_NE(std::exchange(previous, capture), capture);
    EXPECT_OK(device().WaitEvent(watcher, Recorded(origin)));
    EXPECT_OK(device().WaitEvent(origin, Recorded(watcher)));
    EXPECT_OK(device().EnqueueCallback(origin, AddOne, NewTally()));
    EXPECT_EQ(Must(graphs.Locate(watcher)).value().capture, capture);
    EXPECT_OK(graphs.DestroyGraph(Must(graphs.EndCapture(origin))));
    EXPECT_FALSE(Must(graphs.Locate(watcher)));
  }
}

TEST_P(Conformance, ACaptureThatFailsIsOverAllTheSame) {
  SKIP_WITHOUT(graphs, graphs);
  AllowViolations();
  Stream origin = NewStream();
  Stream side = NewStream();
  for (const bool invalidated : {false, true}) {
    auto* const gone = NewTally();
    ASSERT_OK(graphs.BeginCapture(origin, FOREBAY_CAPTURE_RELAXED));
    EXPECT_OK(graphs.WhenGone(origin, AddOne, gone));
    if (invalidated) {
      EXPECT_FALSE(device().QueryStream(origin).ok());
      EXPECT_EQ(CodeOf(graphs.Locate(origin).status()), FOREBAY_STREAM_CAPTURING);
      EXPECT_TRUE(Must(device().InspectStream(origin)).capturing);
    } else {
      EXPECT_OK(device().WaitEvent(side, Recorded(origin)));
      EXPECT_OK(device().EnqueueCallback(side, AddOne, NewTally()));  // and never joined
    }
    EXPECT_FALSE(graphs.EndCapture(origin).ok());
    EXPECT_FALSE(Must(graphs.Locate(origin)));
    EXPECT_FALSE(Must(graphs.Locate(side)));
    EXPECT_TRUE(Eventually([&] { return device().QueryStream(origin).ok() && *gone == 1; }));
  }
}

TEST_P(Conformance, OtherCallsOnAnyThreadLeaveACaptureOfAnyModeAlone) {
  SKIP_WITHOUT(graphs, graphs);
  Stream captured = NewStream();
  Stream other = NewStream();
  const auto other_calls = [&] {
    Event event = Recorded(other);
    EXPECT_OK(device().QueryEvent(event));
    EXPECT_OK(device().QueryStream(other));
    EXPECT_OK(device().SynchronizeEvent(event));
    EXPECT_OK(device().SynchronizeStream(other));
    EXPECT_OK(device().Memory());
    for (MemorySource* source : Sources()) {
      EXPECT_OK(source->Free(At(Must(source->Allocate(kMiB)), kMiB)));
    }
    if (!device().virtual_memory().ok()) return;
    const Range range = NewReservation();
    MapPage(range);
    EXPECT_OK(Must(device().virtual_memory())->Unmap(range));
  };
  for (const auto mode :
       {FOREBAY_CAPTURE_GLOBAL, FOREBAY_CAPTURE_THREAD_LOCAL, FOREBAY_CAPTURE_RELAXED}) {
    ASSERT_OK(graphs.BeginCapture(captured, mode));
    other_calls();
    std::thread(other_calls).join();
    EXPECT_OK(graphs.DestroyGraph(Must(graphs.EndCapture(captured))));
  }
}

TEST_P(Conformance, AGraphIsGoneOnceDestroyedAndItsLaunchesAreComplete) {
  SKIP_WITHOUT(graphs, graphs);
  auto* const gone = NewTally();
  Stream stream = NewStream();
  ASSERT_OK(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  EXPECT_OK(graphs.WhenGone(stream, AddOne, gone));
  EXPECT_OK(device().EnqueueCallback(stream, AddOne, NewTally()));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  // A GPU may upload a graph at its first launch, and wait to do so.
  EXPECT_OK(graphs.LaunchGraph(graph, stream));
  EXPECT_OK(device().Synchronize());

  Hold(stream);
  EXPECT_OK(graphs.LaunchGraph(graph, stream));
  EXPECT_OK(graphs.DestroyGraph(graph));
  EXPECT_TRUE(StaysPending(Recorded(stream)));
  EXPECT_EQ(*gone, 0);
  Release();
  EXPECT_TRUE(Eventually([&] { return device().QueryStream(stream).ok() && *gone == 1; }));
}

TEST_P(Conformance, AGraphReplaysOnWhateverIsMappedAtItsAddresses) {
  SKIP_WITHOUT(graphs, graphs);
  SKIP_WITHOUT(pages, virtual_memory);
  SKIP_WITHOUT(copier, copies);
  const Range range = NewReservation();
  const Range result = NewMemory(4);
  Stream stream = NewStream();
  MapPage(range);
  ASSERT_OK(graphs.BeginCapture(stream, FOREBAY_CAPTURE_GLOBAL));
  EXPECT_OK(copier.Fill(range.begin, 9, 2, stream));
  EXPECT_OK(copier.CopyWithin(result.begin, range.begin, 4, stream));
  const Graphs::Graph graph = Must(graphs.EndCapture(stream));
  for (const uint8_t value : Bytes{1, 2}) {
    ASSERT_OK(pages.Unmap(range));
    MapPage(range);
    EXPECT_OK(copier.Fill(range.begin, value, 4, stream));
    EXPECT_OK(graphs.LaunchGraph(graph, stream));
    EXPECT_EQ(Read(device(), result, stream), (Bytes{9, 9, value, value}));
  }
  EXPECT_OK(graphs.DestroyGraph(graph));
  EXPECT_OK(pages.Unmap(range));
}

}  // namespace
}  // namespace forebay::test
