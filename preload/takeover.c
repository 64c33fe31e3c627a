#include "takeover.h"

#include <stdatomic.h>

#include "system.h"
#include "warnings.h"

/* More than fill three buffers, so CUPTI would have asked for another. */
#define MANY_LAUNCHES 2048

/* A forced flush returns everything, but for the few launches that other threads are inside. */
#define FEW_LAUNCHES 8

/* CUPTI may ask for buffers late, on a thread of its own. */
#define SILENT_FLUSHES 2

/* Past the first few, a thread reports its launches this many at a time: a write to the shared
 * count on every launch would make threads wait for each other. */
#define LAUNCHES_PER_REPORT 32

static atomic_uint launches, silent_flushes, clearings;
static atomic_bool in_capture, happened;
static THREAD_LOCAL unsigned unreported, clearings_seen;

/* It may undercount, which errs on the quiet side. */
void takeover_note_launch(void)
{
    unsigned cleared = atomic_load_explicit(&clearings, memory_order_relaxed);
    unsigned count = atomic_load_explicit(&launches, memory_order_relaxed);
    if (count >= MANY_LAUNCHES || atomic_load_explicit(&in_capture, memory_order_relaxed))
        return;
    unreported = cleared == clearings_seen ? unreported + 1 : 1;
    clearings_seen = cleared;
    if (count < FEW_LAUNCHES || unreported == LAUNCHES_PER_REPORT) {
        atomic_compare_exchange_weak(&launches, &count, count + unreported);
        unreported = 0;
    }
}

void takeover_clear(void)
{
    atomic_fetch_add(&clearings, 1);
    atomic_store(&launches, 0);
    atomic_store(&silent_flushes, 0);
}

void takeover_note_capture(bool capturing)
{
    atomic_store(&in_capture, capturing);
    if (!capturing) /* the capture may have begun while collection was off */
        takeover_clear();
}

void takeover_check(bool was_forced)
{
    if (atomic_load(&launches) < (was_forced ? FEW_LAUNCHES : MANY_LAUNCHES))
        return;
    if (!was_forced && atomic_fetch_add(&silent_flushes, 1) + 1 < SILENT_FLUSHES)
        return;
    atomic_store(&happened, true);
    warnings_raise(WARNING_CUPTI_TAKEN, 0,
                   "GPU work is missing from some point on, because CUPTI's records stopped coming "
                   "while launches went on. Most likely another profiler in the program, such as "
                   "torch.profiler, took them over. Run without it.");
}

bool takeover_has_happened(void)
{
    return atomic_load(&happened);
}
