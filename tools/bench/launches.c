/* launches THREADS, under LD_PRELOAD=libktrace.so.
 *
 * Prints the nanoseconds that ktrace adds to a launch, those that two clock readings take, and how
 * many launches it should have recorded.
 *
 * Each thread times a batch of launches with ktrace and one without, in turn, so that whatever the
 * runtime costs and however the machine's speed wanders, both have their share. A batch is long
 * enough to hold its share of the unwinds and of waking the writer. The clock is the thread's own,
 * since with few cores the writer may take the processor from it. */
#include "launches.h"

#include <pthread.h>

#include "bench.h"

#define BATCH_LAUNCHES 2048
#define BATCHES 41
#define MAX_THREADS 64

/* No real runtime launches faster, and ktrace's writer is not built to follow one that does. */
#define SHORTEST_LAUNCH_NS 2000

struct result {
    double added_ns, clocks_ns;
};

static pthread_barrier_t together;

static double time_launches(bool traced)
{
    pthread_barrier_wait(&together);
    int64_t due_ns = read_clock_ns(CLOCK_MONOTONIC) + (int64_t)BATCH_LAUNCHES * SHORTEST_LAUNCH_NS;
    int64_t start_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    runtime_launch(BATCH_LAUNCHES, traced);
    int64_t spent_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    while (traced && read_clock_ns(CLOCK_MONOTONIC) < due_ns)
        sched_yield();
    return (double)spent_ns / BATCH_LAUNCHES;
}

static double time_clocks(void)
{
    struct timespec now;
    int64_t start_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < 2 * BATCH_LAUNCHES; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)(read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / BATCH_LAUNCHES;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[BATCHES])
{
    qsort(values, BATCHES, sizeof *values, compare);
    return values[BATCHES / 2];
}

static void *measure(void *result)
{
    double added_ns[BATCHES], clocks_ns[BATCHES];
    runtime_prepare();
    time_launches(true); /* starts the trace, and takes the first stacks */
    for (int batch = 0; batch < BATCHES; batch++) {
        added_ns[batch] = time_launches(true);
        added_ns[batch] -= time_launches(false);
        clocks_ns[batch] = time_clocks();
    }
    *(struct result *)result = (struct result){median(added_ns), median(clocks_ns)};
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    int threads = count_from(argv[1]);
    REQUIRE(threads <= MAX_THREADS);
    pthread_t ids[MAX_THREADS];
    struct result results[MAX_THREADS], mean = {0};
    pthread_barrier_init(&together, NULL, (unsigned)threads);
    for (int i = 0; i < threads; i++)
        REQUIRE(pthread_create(&ids[i], NULL, measure, &results[i]) == 0);
    for (int i = 0; i < threads; i++) {
        pthread_join(ids[i], NULL);
        mean.added_ns += results[i].added_ns / threads;
        mean.clocks_ns += results[i].clocks_ns / threads;
    }
    printf("%.2f %.2f %d\n", mean.added_ns, mean.clocks_ns,
           threads * BATCH_LAUNCHES * (BATCHES + 1));
    return 0;
}
