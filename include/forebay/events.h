/* Following a program's allocations: a hook for profilers, and the flight recorder. Recording to a
 * file needs only options; see docs/recording.md. */
#ifndef FOREBAY_EVENTS_H_
#define FOREBAY_EVENTS_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases may add kinds. */
typedef enum forebay_event_kind {
  FOREBAY_EVENT_ALLOCATE = 0,      /* just after it */
  FOREBAY_EVENT_FREE = 1,          /* just before it, so that nobody else has the address yet */
  FOREBAY_EVENT_RECORD_STREAM = 2, /* also for the stream of forebay_free_on */
  FOREBAY_EVENT_OUT_OF_MEMORY = 3,
  /* `bytes` is what all pools of the memory hold now. It follows the allocation or trim that
   * changed it; any other change is told with the next of those. */
  FOREBAY_EVENT_RESERVED = 4,
  /* `bytes` is what all pools of the memory have in overflowed pages now; see forebay/overflow.h.
   * It follows the allocation, free, trim, move, rebalance or request for statistics that changed
   * it. Any other change, such as one by a hook's own call, is told with the next of those. */
  FOREBAY_EVENT_OVERFLOW = 5
} forebay_event_kind;

/* It only ever grows at its end. A field that does not apply is 0. */
typedef struct forebay_event {
  forebay_event_kind kind;
  const char* memory; /* "cuda:0", "cuda:0 pinned" or "cuda:0 managed" */
  const char* pool;
  void* address;
  size_t bytes; /* as asked for */
  forebay_stream stream;
  forebay_tag tag;
} forebay_event;

/* Called on the thread of each event of every pool, with no lock held. It must not allocate from
 * Forebay. The event and its strings last until it returns. */
typedef void (*forebay_event_hook)(void* context, const forebay_event* event);

/* FOREBAY_IN_USE if there are eight already. */
FOREBAY_API forebay_status forebay_add_event_hook(forebay_event_hook hook, void* context);

/* A call that another thread has already begun may still be running when this returns. */
FOREBAY_API forebay_status forebay_remove_event_hook(forebay_event_hook hook, void* context);

/* Marks the end of a step, one round of the program's main loop, in the recording and the flight
 * file. A report tells a leak by what each step leaves behind. Without either it does nothing. */
FOREBAY_API void forebay_step(void);

/* Writes the latest events and all live blocks, as running out of memory does. NULL is the file
 * that the option `flight` names. FOREBAY_BAD_OPTION unless a pool has started with that option. */
FOREBAY_API forebay_status forebay_dump_flight(const char* path);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_EVENTS_H_ */
