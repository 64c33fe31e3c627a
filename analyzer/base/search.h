/* Binary search over anything that can be indexed.
 *
 * `is_before` is an expression in `index`, true up to some place and false from there on. Each
 * macro gives that place, which is `count` if the expression is always true. */
#ifndef BASE_SEARCH_H
#define BASE_SEARCH_H

#include "base/sort.h"

#define SEARCH(index, count, is_before) SEARCH_BETWEEN(index, 0, count, is_before)

/* The same, in time that grows with the distance from `*hint`, where it leaves the answer. A scan
 * that searches as it goes then stays among the pages that it has just touched. */
#define SEARCH_NEAR(index, count, hint, is_before)                                                \
    ({                                                                                            \
        size_t near_count = (count), from = MIN(*(hint), near_count), to = from;                  \
        for (size_t stride = 1, index; (index = to) < near_count && (is_before); stride *= 2)     \
            from = to + 1, to = MIN(to + stride, near_count);                                     \
        for (size_t stride = 1, index; (index = from - 1, from > 0) && !(is_before); stride *= 2) \
            to = from - 1, from -= MIN(from, stride);                                             \
        *(hint) = SEARCH_BETWEEN(index, from, to, is_before);                                     \
    })

#define SEARCH_BETWEEN(index, first, end, is_before)                    \
    ({                                                                  \
        size_t search_low = (first), search_high = (end);               \
        while (search_low < search_high) {                              \
            size_t index = search_low + (search_high - search_low) / 2; \
            if (is_before)                                              \
                search_low = index + 1;                                 \
            else                                                        \
                search_high = index;                                    \
        }                                                               \
        search_low;                                                     \
    })

#endif
