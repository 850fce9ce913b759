/* Queueing work on any of Forebay's devices, for tools and tests that have no vendor API at hand.
 * These calls go straight to the device: no pool learns of them. */
#ifndef FOREBAY_WORK_H_
#define FOREBAY_WORK_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Queues a copy. A NULL device stands for the CPU's memory, which must outlive the work. `stream`
 * is a stream of `from_device`, or of `to_device` if that is NULL. A copy between two devices needs
 * no peer access; call forebay_record_peer for the block that it writes. */
FOREBAY_API forebay_status forebay_copy(forebay_device* to_device, void* to,
                                        forebay_device* from_device, const void* from, size_t bytes,
                                        forebay_stream stream);

FOREBAY_API forebay_status forebay_fill(forebay_device* device, void* to, uint8_t value,
                                        size_t bytes, forebay_stream stream);

/* Orders later work on `stream` behind the work now queued on `other`. If `other` is being
 * captured, `stream` joins that capture. */
FOREBAY_API forebay_status forebay_stream_wait(forebay_device* device, forebay_stream stream,
                                               forebay_stream other);

typedef struct forebay_graph forebay_graph;

/* Which threads the driver bars from unsafe calls during a capture: all, this one, or none. */
typedef enum forebay_capture_mode {
  FOREBAY_CAPTURE_GLOBAL = 0,
  FOREBAY_CAPTURE_THREAD_LOCAL = 1,
  FOREBAY_CAPTURE_RELAXED = 2
} forebay_capture_mode;

/* Work queued on the stream goes into a graph from now on, and does not run. */
FOREBAY_API forebay_status forebay_graph_begin(forebay_device* device, forebay_stream stream,
                                               forebay_capture_mode mode);

/* The capture is over even if this fails. */
FOREBAY_API forebay_status forebay_graph_end(forebay_device* device, forebay_stream stream,
                                             forebay_graph** graph);

FOREBAY_API forebay_status forebay_graph_launch(forebay_device* device, forebay_graph* graph,
                                                forebay_stream stream);

/* Launches that are queued still run. */
FOREBAY_API forebay_status forebay_graph_destroy(forebay_device* device, forebay_graph* graph);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_WORK_H_ */
