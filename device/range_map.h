// Values attached to disjoint ranges, which are cut as later operations need.
#pragma once

#include <map>
#include <utility>

#include "device/address.h"

namespace forebay::emulation {

// An empty range matches nothing.
template <class Value>
class RangeMap {
 public:
  struct Piece {
    Range range;
    Value value;
  };

  // The lowest piece that overlaps `range` and whose value `accept` takes, or null.
  template <class Predicate>
  const Piece* Find(Range range, Predicate accept) const {
    if (range.size() == 0) return nullptr;
    for (auto it = pieces_.upper_bound(range.begin); Within(it, range); ++it) {
      if (accept(it->second.value)) return &it->second;
    }
    return nullptr;
  }

  const Piece* Find(Range range) const {
    return Find(range, [](const Value&) { return true; });
  }

  const Piece* At(Address address) const { return Find({address, address + 1}); }

  // Whether one piece holds all of `range`.
  bool Covers(Range range) const {
    const Piece* piece = At(range.begin);
    return piece && range.begin < range.end && range.end <= piece->range.end;
  }

  void Erase(Range range) { Clear(range); }

  void Assign(Range range, Value value) {
    if (range.size() > 0) Insert(Clear(range), range, std::move(value));
  }

  // As Assign, but becomes one piece with the neighbours that hold an equal value.
  void Join(Range range, Value value) {
    if (const Piece* below = At(range.begin - 1); below && below->value == value) {
      range.begin = below->range.begin;
    }
    if (const Piece* above = At(range.end); above && above->value == value) {
      range.end = above->range.end;
    }
    Assign(range, std::move(value));
  }

  // Edits the value of every address in `range`. Gaps start from Value().
  template <class Edit>
  void Update(Range range, Edit edit) {
    if (range.size() == 0) return;
    for (auto it = Isolate(range); range.size() > 0; ++it) {
      if (!Within(it, range)) {
        it = Insert(it, range, Value());
      } else if (it->second.range.begin > range.begin) {
        it = Insert(it, {range.begin, it->second.range.begin}, Value());
      }
      edit(it->second.value);
      range.begin = it->second.range.end;
    }
  }

  size_t size() const { return pieces_.size(); }

 private:
  using Pieces = std::map<Address, Piece>;  // by end, so upper_bound finds an address's piece
  using Iterator = decltype(Pieces().begin());

  bool Within(auto it, Range range) const {
    return it != pieces_.end() && it->second.range.begin < range.end;
  }

  Iterator Insert(Iterator next, Range range, Value value) {
    return pieces_.emplace_hint(next, range.end, Piece{range, std::move(value)});
  }

  // Leaves `it` at the upper part, and returns the lower.
  Iterator Cut(Iterator it, Address at) {
    const Address begin = std::exchange(it->second.range.begin, at);
    return Insert(it, {begin, at}, it->second.value);
  }

  // Cuts the pieces that cross an edge of `range`. Returns the first that is not below it.
  Iterator Isolate(Range range) {
    auto first = pieces_.upper_bound(range.begin);
    if (!Within(first, range)) return first;
    if (first->second.range.begin < range.begin) Cut(first, range.begin);
    auto last = first;
    while (last != pieces_.end() && last->first <= range.end) ++last;
    if (!Within(last, range)) return first;
    const auto lower = Cut(last, range.end);
    return last == first ? lower : first;
  }

  // Returns the first piece above `range`.
  Iterator Clear(Range range) {
    if (range.size() == 0) return pieces_.end();
    auto it = pieces_.upper_bound(range.begin);
    if (Within(it, range) && it->second.range.begin < range.begin) Cut(it, range.begin);
    while (it != pieces_.end() && it->first <= range.end) it = pieces_.erase(it);
    if (Within(it, range)) it->second.range.begin = range.end;
    return it;
  }

  Pieces pieces_;
};

}  // namespace forebay::emulation
