// The reasons why a pool must keep its free memory, at the addresses where it is.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "allocator/order/branch.h"

namespace forebay {

struct Holds {
  bool for_good = false;  // a communication library may have registered it
  bool beside_graphs = false;
  size_t checkpoints = 0;
  uint64_t announcement = 0;                       // 0 if the pool is named in none
  std::vector<std::shared_ptr<Capture>> graphs{};  // that share the pool

  // Then any free byte may be one that a graph uses.
  bool is_graph_pool() const { return announcement != 0 || !graphs.empty(); }
  // Ordinary work is ordered only with the graphs of its own stream.
  bool keeps_streams_apart() const { return beside_graphs && is_graph_pool(); }
  bool any() const { return for_good || checkpoints > 0 || is_graph_pool(); }

  bool IsAnnounced(const Capture& capture) const {
    return announcement != 0 && capture.announcement == announcement;
  }
  bool Has(const Capture* capture) const {
    return std::ranges::count(graphs, capture, &std::shared_ptr<Capture>::get) > 0;
  }
  void Add(const std::shared_ptr<Capture>& capture) {
    if (!Has(capture.get())) graphs.push_back(capture);
  }
};

}  // namespace forebay
