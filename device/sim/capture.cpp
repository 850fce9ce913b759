#include "device/sim/capture.h"

#include <algorithm>
#include <utility>

namespace forebay::sim {

void Capture::Append(Nodes& frontier, const Operands& operands, std::function<void()> effect) {
  const uint64_t serial = NextSerial();
  const Graphs::Node id{serial};
  for (const Graphs::Node earlier : frontier) nodes_[IndexOf(earlier)].leaf = false;
  nodes_.push_back({id, std::exchange(frontier, {id}), std::move(effect)});
  for (const Operand& operand : operands) uses_.push_back({operand, serial});
}

const Capture::Nodes* Capture::Dependencies(Graphs::Node node) const {
  const size_t index = IndexOf(node);
  return index < nodes_.size() && nodes_[index].id == node ? &nodes_[index].dependencies : nullptr;
}

bool Capture::EndsIn(const Nodes& frontier) const {
  return std::ranges::all_of(nodes_, [&](const Node& node) {
    return !node.leaf || std::ranges::find(frontier, node.id) != frontier.end();
  });
}

// A node starts as soon as its edges allow. In the first launch all effects take equally long, so
// branches run in lockstep; later launches draw the durations. Of a tie, the later node goes first.
void Capture::Replay(uint64_t launch) const {
  constexpr uint64_t kLongest = 16;
  uint64_t random_state = launch;
  std::vector<uint64_t> finish(nodes_.size());
  std::vector<size_t> order;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    for (const Graphs::Node earlier : nodes_[i].dependencies) {
      finish[i] = std::max(finish[i], finish[IndexOf(earlier)]);
    }
    if (!nodes_[i].effect) continue;
    finish[i] += launch == 0 ? 1 : 1 + Draw(random_state) % kLongest;
    order.push_back(i);
  }
  std::ranges::sort(
      order, [&](size_t a, size_t b) { return std::pair(finish[a], b) < std::pair(finish[b], a); });
  for (const size_t i : order) nodes_[i].effect();
}

size_t Capture::IndexOf(Graphs::Node node) const {
  return std::ranges::lower_bound(nodes_, node, {}, &Node::id) - nodes_.begin();
}

}  // namespace forebay::sim
