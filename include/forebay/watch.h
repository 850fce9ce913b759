/* What a running program's pools hold, for monitors and viewers. docs/watch.md has the formats. */
#ifndef FOREBAY_WATCH_H_
#define FOREBAY_WATCH_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum forebay_stats_format {
  FOREBAY_STATS_JSON = 0,
  FOREBAY_STATS_PROMETHEUS = 1
} forebay_stats_format;

/* Calls `write` once, with no lock held, with the counters and tags of every pool in the process.
 * The text is UTF-8, and lasts for that call. It starts no driver and no pool. A forked child lists
 * only the pools that it can use. */
FOREBAY_API forebay_status forebay_write_stats(forebay_stats_format format,
                                               void (*write)(void* context, const char* text),
                                               void* context);

typedef struct forebay_live_block {
  void* address;
  size_t bytes; /* as asked for */
  const char* tag_name;
  const char* pool_name;
} forebay_live_block;

/* Calls `visit`, with no lock held, for each block that the program has live in the pools of the
 * device's own memory. Each pool is read at one moment. The names last for that call. Debug mode's
 * red zones and quarantine are left out. */
FOREBAY_API forebay_status forebay_visit_blocks(forebay_device* device,
                                                void (*visit)(void* context,
                                                              const forebay_live_block* block),
                                                void* context);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_WATCH_H_ */
