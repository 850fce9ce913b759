/* Host memory behind device addresses. docs/overflow.md explains it.
 *
 * With the option `overflow`, a request that the device has no room for gets pinned pages of the
 * host for the bytes that are missing. Kernels use them over the bus, so they are slow, and Forebay
 * gives each back as soon as its blocks are freed and their work is complete. It notices that at
 * the next allocation, free or trim, or when the counters are read. Until then, a freed host page
 * serves another block only while the device is still full. However small it is, a block that
 * overflows takes 16 KiB. The device's `overflow`, if above 0, caps all its pools together. */
#ifndef FOREBAY_OVERFLOW_H_
#define FOREBAY_OVERFLOW_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Says whether this thread's requests may overflow from now on, as they may at first. Forbid it
 * around a request that has a smaller alternative, such as an optional workspace. `previous`,
 * unless NULL, gets the value to restore. */
FOREBAY_API forebay_status forebay_allow_overflow(int32_t allowed, int32_t* previous);

/* Calls `visit` for each tag whose live blocks have had bytes in overflowed pages since the pool's
 * peaks were reset, highest peak first, with no lock held. */
FOREBAY_API forebay_status forebay_visit_overflow(forebay_pool* pool,
                                                  void (*visit)(void* context, const char* name,
                                                                uint64_t bytes,
                                                                uint64_t peak_bytes),
                                                  void* context);

/* ---- Moving live memory ----
 *
 * These two wait for the device, copy, and map the copies at the same addresses. Until they return,
 * no thread may queue work on the memory, launch a graph that uses it, or have it registered with a
 * network card. Contents are kept whatever fails. FOREBAY_STREAM_CAPTURING during a graph capture.
 */

/* Brings the overflowed pages of all the device's pools back to it, as far as there is room once
 * idle memory has been given back. `remaining_bytes`, unless NULL, gets what is still overflowed.
 * It leaves alone a pool that sleeps or is on the host. */
FOREBAY_API forebay_status forebay_rebalance(forebay_device* device, uint64_t* remaining_bytes);

typedef enum forebay_place { FOREBAY_ON_DEVICE = 0, FOREBAY_ON_HOST = 1 } forebay_place;

/* Moves a pool's pages, and makes its later ones there too. Unlike a sleeping pool, one on the host
 * stays usable, and its graphs replay. Pages that overflowed are left to a rebalance; of the rest,
 * it moves all or none. It fails with:
 *
 *   FOREBAY_OUT_OF_MEMORY   if there is no room, even with other pools' idle memory
 *   FOREBAY_IN_USE          while blocks are exported
 *   FOREBAY_UNIMPLEMENTED   without host pages or the `pages` backing, as in a communication pool
 *   FOREBAY_BAD_OPTION      with `max_chunk_size` or cache=off, whose plain allocations cannot move
 *   FOREBAY_ASLEEP          if the pool sleeps. It also does after a failure that the driver would
 *                           not undo, until a wake or a rebalance has mapped it again */
FOREBAY_API forebay_status forebay_pool_move(forebay_pool* pool, forebay_place place);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_OVERFLOW_H_ */
