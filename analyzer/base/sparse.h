/* An array of integers, zero to begin with, that takes room only around those that are set. */
#ifndef BASE_SPARSE_H
#define BASE_SPARSE_H

#include "base/array.h"

#define SPARSE_PAGE 128

struct sparse {
    index_array pages;  /* where each stands in `values`, in pages */
    int64_array values; /* the first page stays zero, and stands for all that are not set */
};

/* Sizes a zeroed array, which the caller frees whether or not this succeeds. */
static inline bool sparse_init(struct sparse *sparse, size_t count, struct error *err)
{
    return ARRAY_RESIZE(sparse->pages, count / SPARSE_PAGE + 1, err) &&
           ARRAY_RESIZE(sparse->values, SPARSE_PAGE, err);
}

static inline int64_t *sparse_slot(const struct sparse *sparse, uint32_t index)
{
    size_t page = sparse->pages.at[index / SPARSE_PAGE];
    return &sparse->values.at[page * SPARSE_PAGE + index % SPARSE_PAGE];
}

static inline int64_t sparse_get(const struct sparse *sparse, uint32_t index)
{
    return *sparse_slot(sparse, index);
}

static inline bool sparse_set(struct sparse *sparse, uint32_t index, int64_t value,
                              struct error *err)
{
    uint32_t *page = &sparse->pages.at[index / SPARSE_PAGE];
    if (*page == 0) {
        if (!ARRAY_RESIZE(sparse->values, sparse->values.count + SPARSE_PAGE, err))
            return false;
        *page = (uint32_t)(sparse->values.count / SPARSE_PAGE - 1);
    }
    *sparse_slot(sparse, index) = value;
    return true;
}

static inline void sparse_free(struct sparse *sparse)
{
    ARRAY_FREE(sparse->pages);
    ARRAY_FREE(sparse->values);
}

#endif
