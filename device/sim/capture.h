// The graph that a capture records: work, and the edges that order it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "device/device.h"
#include "device/sim/common.h"

namespace forebay::sim {

class Capture {
 public:
  using Nodes = Graphs::Nodes;

  struct Use {
    Operand operand;
    uint64_t when = 0;  // a serial number
  };

  uint64_t id() const { return id_; }

  // Adds a node behind `frontier`, and leaves that at the node. `effect` may be empty.
  void Append(Nodes& frontier, const Operands& operands, std::function<void()> effect);
  // Null for another graph's node.
  const Nodes* Dependencies(Graphs::Node node) const;
  // Whether every node is in `frontier` or leads to it.
  bool EndsIn(const Nodes& frontier) const;

  const std::vector<Use>& uses() const { return uses_; }
  // Runs the effects in an order that keeps the edges and interleaves parallel branches. Each
  // launch has its own.
  void Replay(uint64_t launch) const;

  void WhenGone(std::function<void()> function) { when_gone_.push_back(std::move(function)); }
  const std::vector<std::function<void()>>& when_gone() const { return when_gone_; }

 private:
  struct Node {
    Graphs::Node id;
    Nodes dependencies;
    std::function<void()> effect;
    bool leaf = true;
  };

  // Of the first node whose id is not lower.
  size_t IndexOf(Graphs::Node node) const;

  uint64_t id_ = NextSerial();
  std::vector<Node> nodes_;  // in the order of capture, so by id
  std::vector<Use> uses_;
  std::vector<std::function<void()>> when_gone_;
};

}  // namespace forebay::sim
