// What the stand-in's entry points share.
#pragma once

#include <cstdint>

#include "bench/stand_in/ledger.h"

namespace forebay::bench::stand_in {

inline thread_local uint64_t calls_by_this_thread = 0;

// Counts a call. Every entry point returns through this.
template <class Result>
Result Answer(Result result) {
  ++calls_by_this_thread;
  return result;
}

inline Ledger& TheLedger() {
  static auto* ledger = new Ledger;  // never destroyed: peers free from static destructors
  return *ledger;
}

}  // namespace forebay::bench::stand_in
