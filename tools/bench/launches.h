/* The runtime that launches.c measures ktrace on. Each front end has its own. */
#ifndef BENCH_LAUNCHES_H
#define BENCH_LAUNCHES_H

#include <stdbool.h>

/* A loop launches a few different kernels, so that no branch of ktrace's is foregone. */
#define KERNELS 16

/* Once on each thread. */
void runtime_prepare(void);

/* The same launches, seen by ktrace or not. */
void runtime_launch(int count, bool traced);

#endif
