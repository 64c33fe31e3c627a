/* What the benchmark programs share. Each prints a line of numbers for each round, and bench.py
 * makes ratios of them. */
#ifndef BENCH_H
#define BENCH_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REQUIRE(condition)                                                         \
    do {                                                                           \
        if (!(condition)) {                                                        \
            fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #condition); \
            exit(1);                                                               \
        }                                                                          \
    } while (0)

static inline int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline int count_from(const char *text)
{
    char *end;
    long count = strtol(text, &end, 10);
    REQUIRE(!*end && count > 0 && count < 1000000);
    return (int)count;
}

#endif
