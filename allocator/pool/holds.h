// The reasons why a pool must keep its free memory, at the addresses where it is.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "allocator/order/branch.h"

namespace forebay {

struct Holds {
  bool for_good = false;  // a communication library may have registered it
  size_t checkpoints = 0;
  bool announced = false;
  bool ever_announced = false;
  std::vector<std::shared_ptr<Capture>> graphs{};  // that share the pool

  // Then any free byte may be one that a graph uses.
  bool is_graph_pool() const { return announced || !graphs.empty(); }
  bool any() const { return for_good || checkpoints > 0 || is_graph_pool(); }

  bool Has(const Capture* capture) const {
    return std::ranges::count(graphs, capture, &std::shared_ptr<Capture>::get) > 0;
  }
  void Add(const std::shared_ptr<Capture>& capture) {
    if (!Has(capture.get())) graphs.push_back(capture);
  }
};

}  // namespace forebay
