// The counters of several pools, as one set.
#pragma once

#include <array>
#include <span>

#include "forebay/forebay.h"

namespace forebay {

inline constexpr std::array kPeaks = {
    &forebay_stats::peak_requested_bytes, &forebay_stats::peak_live_bytes,
    &forebay_stats::peak_reserved_bytes, &forebay_stats::peak_overflow_bytes};

// Adds what stays true of a pool once it is gone: its counts of calls, and its peaks.
void AddHistory(forebay_stats& sum, const forebay_stats& pool);
void ForgetPeaks(forebay_stats& history);

// The default pool comes first.
// `peak_reserved_bytes` is the most that the pools have held together. Nothing follows their other
// peaks together, which would take a shared counter on the fast path. So those are added up, and
// the peaks of live bytes are then cut down to the memory that there was.
forebay_stats SumOverPools(std::span<const forebay_stats> pools, const forebay_stats& history,
                           uint64_t peak_reserved_bytes);

}  // namespace forebay
