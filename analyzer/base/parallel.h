/* Spreads independent jobs over the processors that the process may use. */
#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include <stddef.h>

/* The analyzer's jobs scan memory, and each worker wants scratch space: more would gain little. */
#define MAX_WORKERS 4

/* No two jobs with the same `worker`, which is below MAX_WORKERS, run at once. */
typedef void job_fn(void *context, size_t job, size_t worker);

/* Starts jobs 0 to count - 1 in order, and returns when all are done. The caller is worker 0, and
 * does them all if no thread can be had, so one job must never wait for another. */
void parallel_run(job_fn *run, void *context, size_t count);

#endif
