/* Several jobs on one GPU. docs/jobs.md explains it.
 *
 * A job is one process's use of one GPU through Forebay. A job that is about to run out asks the
 * same user's other jobs for their idle cache, and those with `yield_cache=on` give it. That needs
 * no call. The functions here are for monitors, and for memory that is not Forebay's.
 *
 * A job that asks needs a file descriptor for each job that yields, and those for which it has none
 * count as silent. A job whose socket has been deleted still asks, but cannot be asked. A forked
 * child does not answer for its parent. */
#ifndef FOREBAY_JOBS_H_
#define FOREBAY_JOBS_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum forebay_job_state {
  FOREBAY_JOB_ANSWERED = 0,
  FOREBAY_JOB_SILENT = 1,        /* it is stopped, say */
  FOREBAY_JOB_OTHER_VERSION = 2, /* its Forebay speaks another version of the protocol */
  FOREBAY_JOB_GARBLED = 3        /* its answer made no sense */
} forebay_job_state;

typedef struct forebay_job_tag {
  const char* name;
  uint64_t live_bytes;
} forebay_job_tag;

/* Every text is UTF-8 with no control character. Unless the job has answered, all that follows
 * `state` is empty or 0. Bytes are summed over its pools of the GPU's own memory. */
typedef struct forebay_job {
  int64_t pid;     /* as the caller sees it; or as the job does, if the caller cannot see it */
  const char* gpu; /* the UUID, as in "GPU-5f0c1a2e-..." */
  int32_t state;   /* a forebay_job_state */
  int32_t yields;  /* whether any of its pools has yield_cache=on */

  const char* command;  /* the start of its command line */
  const char* device;   /* its own name for the GPU, such as "cuda:0" */
  const char* gpu_name; /* the model */
  uint64_t gpu_bytes;   /* all of the GPU's memory */

  uint64_t live_bytes;
  uint64_t reserved_bytes;
  uint64_t cached_bytes; /* reserved, and not live */
  uint64_t overflow_bytes;
  uint64_t limit_bytes;    /* 0 for no limit */
  uint64_t given_bytes;    /* to other jobs and to forebay_trim_jobs, since it started */
  uint64_t received_bytes; /* from other jobs */
  uint64_t trimmed_bytes;  /* by this call of forebay_trim_jobs */

  const forebay_job_tag* tags; /* the largest few, largest first; only from forebay_visit_jobs */
  size_t tag_count;
} forebay_job;

/* The job and its texts last for the call. */
typedef void (*forebay_job_visitor)(void* context, const forebay_job* job);

/* Calls `visit` for each of this user's jobs, by GPU and then by pid. It starts no driver, and
 * waits at most a second for the answers. `folder` is as the option `jobs_folder`; with NULL, that
 * comes from FOREBAY_CONF. */
FOREBAY_API forebay_status forebay_visit_jobs(const char* folder, forebay_job_visitor visit,
                                              void* context);

/* Makes the jobs of the process `pid`, or with 0 all jobs, give their idle cache back to the GPU,
 * whatever their `yield_cache`. They keep what `keep` names, and what they have preallocated. Then
 * it calls `visit`, unless that is NULL, for each of them. FOREBAY_INVALID_ARGUMENT if `pid` has no
 * job. */
FOREBAY_API forebay_status forebay_trim_jobs(const char* folder, int64_t pid,
                                             forebay_job_visitor visit, void* context);

/* For a request of `bytes` that the driver itself has refused: asks the other jobs for what is
 * missing, as a pool's request would, and calls `retry`, with no lock held, whenever there may be
 * room. That returns nonzero once the request is no longer out of memory. FOREBAY_OUT_OF_MEMORY if
 * it never did. With `bytes` 0 the size is unknown, and more and more is asked for. */
FOREBAY_API forebay_status forebay_ask_jobs(forebay_device* device, uint64_t bytes,
                                            int (*retry)(void* context), void* context);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_JOBS_H_ */
