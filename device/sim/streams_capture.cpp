// The part of Streams that captures graphs, launches them and sees them go.
#include <algorithm>
#include <utility>

#include "device/sim/streams.h"

namespace forebay::sim {

absl::Status Streams::BeginCapture(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(State* const state, Find(stream));
  if (!stream) return Forbidden("the default stream cannot be captured");
  if (state->branch) return Forbidden("the stream is already in a capture");
  const auto graph = std::make_shared<Capture>();
  Recording& recording = recordings_[graph->id()];
  recording.graph = graph;
  recording.origin = state;
  Join(*state, recording);
  return absl::OkStatus();
}

absl::StatusOr<Graphs::Graph> Streams::EndCapture(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(const State* const state, Find(stream));
  if (!state->branch) return Forbidden("the stream is in no capture");
  Recording& recording = *state->branch->recording;
  if (recording.origin != state) {
    return Invalidate(recording, "the capture began on another stream");
  }
  absl::Status outcome = CheckValid(*state);
  if (outcome.ok() && !recording.graph->EndsIn(state->branch->frontier)) {
    outcome = Forbidden("the capture has work on another stream that was not joined");
  }
  Executable executable;
  executable.graph = Close(recording);
  if (!outcome.ok()) {
    Retire(std::move(executable));
    return outcome;
  }
  const Graphs::Graph handle{executable.graph->id()};
  graphs_.emplace(handle, std::move(executable));
  return handle;
}

absl::Status Streams::InvalidateCapture(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(const State* const state, Find(stream));
  if (state->branch) state->branch->recording->invalidated = true;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Graphs::Position>> Streams::Locate(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(const State* const state, FindUsable(stream));
  if (!state->branch) return std::nullopt;
  return Graphs::Position{state->branch->recording->graph->id(), state->branch->frontier};
}

absl::StatusOr<Graphs::Nodes> Streams::Dependencies(Graphs::Node node) const {
  for (const auto& [id, recording] : recordings_) {
    if (const Graphs::Nodes* found = recording.graph->Dependencies(node)) return *found;
  }
  return Forbidden("node %d is in no capture that is going on", static_cast<uintptr_t>(node));
}

absl::Status Streams::WhenGone(Stream stream, std::function<void()> function) {
  FOREBAY_ASSIGN_OR_RETURN(const State* const state, FindUsable(stream));
  if (!state->branch) return Forbidden("the stream is in no capture");
  state->branch->recording->graph->WhenGone(std::move(function));
  return absl::OkStatus();
}

absl::Status Streams::LaunchGraph(Graphs::Graph graph, Stream stream, CheckLaunch check) {
  FOREBAY_ASSIGN_OR_RETURN(Executable* const executable, Find(graph));
  FOREBAY_ASSIGN_OR_RETURN(const State* const state, FindUncaptured(stream));
  // As in CUDA, a graph never runs alongside itself.
  OrderBehind(executable->last_launch, *state);
  ++state->lane->queued;
  check(*executable->graph, Mark::LastOn(state->lane));
  timeline_.PushEffect(*state->queue,
                       [replayed = executable->graph, launch = executable->launches++] {
                         replayed->Replay(launch);
                       });
  executable->last_launch.point = Timeline::End(state->queue);
  executable->last_launch.stamp.Take(state->lane);
  return absl::OkStatus();
}

absl::Status Streams::DestroyGraph(Graphs::Graph graph) {
  FOREBAY_RETURN_IF_ERROR(Find(graph).status());
  Retire(std::move(graphs_.extract(graph).mapped()));
  return absl::OkStatus();
}

void Streams::AnnounceGoneGraphs() {
  std::erase_if(retired_, [&](Executable& executable) {
    if (!timeline_.Reached(executable.last_launch.point)) return false;
    executable.last_launch.stamp.Observe();  // the announcement is proof
    for (const auto& function : executable.graph->when_gone()) function();
    return true;
  });
}

void Streams::DropGraphs() {
  while (!recordings_.empty()) retired_.emplace_back().graph = Close(recordings_.begin()->second);
  for (auto& [handle, executable] : graphs_) Retire(std::move(executable));
  for (Executable& executable : retired_) executable.last_launch = {};
  AnnounceGoneGraphs();
}

absl::StatusOr<Streams::State*> Streams::FindUsable(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(State* const state, Find(stream));
  FOREBAY_RETURN_IF_ERROR(CheckValid(*state));
  return state;
}

absl::Status Streams::CheckValid(const State& stream) {
  if (!stream.branch || !stream.branch->recording->invalidated) return absl::OkStatus();
  return Error(FOREBAY_STREAM_CAPTURING, "the stream's graph capture has been invalidated");
}

absl::StatusOr<Streams::State*> Streams::FindUncaptured(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(State* const state, Find(stream));
  if (state->branch) return Invalidate(*state->branch->recording, "the stream is in a capture");
  return state;
}

absl::StatusOr<Streams::Record*> Streams::FindUncaptured(Event event) {
  FOREBAY_ASSIGN_OR_RETURN(Record* const record, Find(event));
  if (!record->position) return record;
  if (Recording* recording = RecordingOf(*record)) recording->invalidated = true;
  return Forbidden("event %p was recorded during a capture", event);
}

absl::StatusOr<Streams::Executable*> Streams::Find(Graphs::Graph graph) {
  if (const auto found = graphs_.find(graph); found != graphs_.end()) return &found->second;
  return Forbidden("graph %d was destroyed or never made", static_cast<uintptr_t>(graph));
}

absl::Status Streams::CheckNoCapture() {
  if (!capturing()) return absl::OkStatus();
  for (auto& [id, recording] : recordings_) recording.invalidated = true;
  return Forbidden("it covers a stream that is in a capture");
}

absl::Status Streams::WaitInCapture(State& stream, const Record& record) {
  Recording* const ours = stream.branch ? stream.branch->recording : nullptr;
  Recording* const theirs = RecordingOf(record);
  if (!theirs || (ours && ours != theirs) || &stream == by_handle_.at(nullptr)) {
    if (ours) ours->invalidated = true;
    if (theirs) theirs->invalidated = true;
    return Forbidden("the wait would cross the edge of a capture");
  }
  FOREBAY_RETURN_IF_ERROR(CheckValid(*theirs->origin));
  if (!ours) Join(stream, *theirs);
  Graphs::Nodes& frontier = stream.branch->frontier;
  for (const Graphs::Node node : record.position->frontier) {
    if (std::ranges::find(frontier, node) == frontier.end()) frontier.push_back(node);
  }
  record.stamp.OrderBefore(*stream.branch->lane);
  return absl::OkStatus();
}

Streams::Recording* Streams::RecordingOf(const Record& record) {
  if (!record.position) return nullptr;
  const auto found = recordings_.find(record.position->capture);
  return found == recordings_.end() ? nullptr : &found->second;
}

absl::Status Streams::Invalidate(Recording& recording, const char* why) {
  recording.invalidated = true;
  return Forbidden("%s", why);
}

void Streams::Join(State& stream, Recording& recording) {
  const auto lane = std::make_shared<Lane>();
  lane->stream_id = stream.lane->stream_id;
  lane->capture = recording.graph->id();
  recording.lanes.push_back(lane);
  stream.branch = Branch{&recording, {}, lane};
}

std::shared_ptr<Capture> Streams::Close(Recording& recording) {
  for (const auto& lane : recording.lanes) {
    // From now on the graph's work counts only when it is launched.
    lane->observed = lane->queued;
    lane->Close();
    if (const auto member = by_id_.find(lane->stream_id); member != by_id_.end()) {
      member->second->branch.reset();
    }
  }
  std::shared_ptr<Capture> graph = std::move(recording.graph);
  recordings_.erase(graph->id());
  return graph;
}

void Streams::Retire(Executable executable) {
  if (!executable.graph->when_gone().empty()) retired_.push_back(std::move(executable));
}

}  // namespace forebay::sim
