/* Debug mode is switched on by options, with no change to the program. These calls let a program
 * take part. docs/debug.md explains it.
 *
 * Some blocks cannot be checked at their free, since a graph or another process may still use them.
 * `annotate` allows their whole chunk from then on. cache=off caches a graph's blocks, and keeps
 * the others until a trim finds them unused. A registered stream that `check_streams` has reported
 * is bare from then on. */
#ifndef FOREBAY_DEBUG_H_
#define FOREBAY_DEBUG_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sends the process's reports to `handler` instead of standard error; NULL restores that. It is
 * called on the thread that made the finding, with no lock held, and also at exit, so `context`
 * must never be destroyed while it is set. */
FOREBAY_API forebay_status forebay_set_report_handler(void (*handler)(void* context,
                                                                      const char* report),
                                                      void* context);

/* Waits for the device, and checks every red zone and every block in quarantine. It reports each
 * finding, once, and is then FOREBAY_CORRUPTION. FOREBAY_BAD_OPTION if the pool has neither. */
FOREBAY_API forebay_status forebay_check_memory(forebay_pool* pool);

/* Reports the pool's live blocks, if there are any, by tag and call stack. FOREBAY_BAD_OPTION
 * unless a debug option is on. */
FOREBAY_API forebay_status forebay_report_leaks(forebay_pool* pool);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_DEBUG_H_ */
