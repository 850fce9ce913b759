// Work that goes straight to a device.
#include "forebay/work.h"

#include "absl/cleanup/cleanup.h"
#include "allocator/abi/boundary.h"

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

namespace {

template <class Body>
forebay_status WithGraphs(forebay_device* device, Body body) noexcept {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(Graphs* const graphs, served.device().graphs());
    return body(*graphs);
  });
}

}  // namespace

forebay_status forebay_copy(forebay_device* to_device, void* to, forebay_device* from_device,
                            const void* from, size_t bytes, forebay_stream stream) {
  forebay_device* device = from_device != nullptr ? from_device : to_device;
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    if (bytes == 0) return absl::OkStatus();
    FOREBAY_REQUIRE(to);
    FOREBAY_REQUIRE(from);
    FOREBAY_ASSIGN_OR_RETURN(Copies* const copies, served.device().copies());
    if (from_device == nullptr) return copies->CopyToDevice(ToAddress(to), from, bytes, stream);
    if (to_device == nullptr) return copies->CopyToHost(to, ToAddress(from), bytes, stream);
    if (to_device == device)
      return copies->CopyWithin(ToAddress(to), ToAddress(from), bytes, stream);
    FOREBAY_ASSIGN_OR_RETURN(Peers* const peers, served.device().peers());
    return peers->CopyToPeer(FromC(to_device)->device(), ToAddress(to), ToAddress(from), bytes,
                             stream);
  });
}

forebay_status forebay_fill(forebay_device* device, void* to, uint8_t value, size_t bytes,
                            forebay_stream stream) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    if (bytes == 0) return absl::OkStatus();
    FOREBAY_REQUIRE(to);
    FOREBAY_ASSIGN_OR_RETURN(Copies* const copies, served.device().copies());
    return copies->Fill(ToAddress(to), value, bytes, stream);
  });
}

forebay_status forebay_stream_wait(forebay_device* device, forebay_stream stream,
                                   forebay_stream other) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(Event event, served.device().CreateEvent());
    const absl::Cleanup destroy = [&] { served.device().DestroyEvent(event).IgnoreError(); };
    FOREBAY_RETURN_IF_ERROR(served.device().RecordEvent(event, other));
    return served.device().WaitEvent(stream, event);
  });
}

forebay_status forebay_graph_begin(forebay_device* device, forebay_stream stream,
                                   forebay_capture_mode mode) {
  return WithGraphs(device, [&](Graphs& graphs) { return graphs.BeginCapture(stream, mode); });
}

forebay_status forebay_graph_end(forebay_device* device, forebay_stream stream,
                                 forebay_graph** graph) {
  return WithGraphs(device, [&](Graphs& graphs) -> absl::Status {
    FOREBAY_REQUIRE(graph);
    FOREBAY_ASSIGN_OR_RETURN(const Graphs::Graph made, graphs.EndCapture(stream));
    *graph = static_cast<forebay_graph*>(ToPointer(static_cast<Address>(made)));
    return absl::OkStatus();
  });
}

forebay_status forebay_graph_launch(forebay_device* device, forebay_graph* graph,
                                    forebay_stream stream) {
  return WithGraphs(device, [&](Graphs& graphs) -> absl::Status {
    FOREBAY_REQUIRE(graph);
    return graphs.LaunchGraph(Graphs::Graph{ToAddress(graph)}, stream);
  });
}

forebay_status forebay_graph_destroy(forebay_device* device, forebay_graph* graph) {
  return WithGraphs(device, [&](Graphs& graphs) -> absl::Status {
    FOREBAY_REQUIRE(graph);
    return graphs.DestroyGraph(Graphs::Graph{ToAddress(graph)});
  });
}
