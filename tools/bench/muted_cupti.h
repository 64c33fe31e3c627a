#ifndef BENCH_MUTED_CUPTI_H
#define BENCH_MUTED_CUPTI_H

#include <stdbool.h>

/* While a thread is muted, its callbacks are made as ever and stop just short of the subscriber. */
void muted_cupti_mute(bool muted);

#endif
