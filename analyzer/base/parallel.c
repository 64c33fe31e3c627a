#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/sort.h"

struct crew {
    job_fn *run;
    void *context;
    size_t count;
    atomic_size_t next_job, next_worker;
};

static void work(struct crew *crew, size_t worker)
{
    for (size_t job; (job = crew->next_job++) < crew->count;)
        crew->run(crew->context, job, worker);
}

static void *help(void *context)
{
    struct crew *crew = context;
    work(crew, ++crew->next_worker);
    return NULL;
}

/* The call fails on a machine with more processors than the set can hold. */
static size_t count_processors(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : MAX_WORKERS;
}

void parallel_run(job_fn *run, void *context, size_t count)
{
    struct crew crew = {.run = run, .context = context, .count = count};
    size_t workers = MIN(MIN(count_processors(), count), (size_t)MAX_WORKERS), started = 0;
    pthread_t helpers[MAX_WORKERS - 1];
    while (started + 1 < workers && pthread_create(&helpers[started], NULL, help, &crew) == 0)
        started++;
    work(&crew, 0);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
