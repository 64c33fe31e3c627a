/* A set of byte strings that numbers its members from zero in the order they were added. It serves
 * for names, and with a struct or an integer as the key, as the index of a table. A zeroed set is
 * empty. */
#ifndef BASE_INTERN_H
#define BASE_INTERN_H

#include <string.h>

#include "base/array.h"

struct intern_member {
    const char *key; /* a copy that never moves, followed by a zero byte */
    uint32_t size, hash;
};

struct intern {
    ARRAY(struct intern_member) members;
    index_array slots;    /* open addressing; a member's number plus one */
    ARRAY(char *) blocks; /* hold the keys */
    size_t block_used, block_size;
};

void intern_free(struct intern *set);

/* Adds a key that is not in the set. For intern_add. */
uint32_t intern_insert(struct intern *set, const void *key, size_t size, struct error *err);

/* Folds a word into a hash. */
static inline uint64_t intern_mix(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(hash ^ word ^ 0x2545f4914f6cdd1dU) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Every record is looked up several times, mostly by a key of fixed size. Inlined, that is a
 * multiplication and a comparison or two. */
#define INTERN_INLINE static inline __attribute__((always_inline))

INTERN_INLINE uint32_t intern_hash(const char *key, size_t size)
{
    uint64_t hash = size, word = 0;
    uint32_t low, high;
    for (; size > sizeof word; key += sizeof word, size -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = intern_mix(hash, word);
    }
    word = 0;
    if (size < sizeof low) {
        memcpy(&word, key, size);
    } else { /* the two may overlap */
        memcpy(&low, key, sizeof low);
        memcpy(&high, key + size - sizeof high, sizeof high);
        word = (uint64_t)high << 32 | low;
    }
    return (uint32_t)intern_mix(hash, word);
}

/* The slot that holds the key, or the empty one where it belongs. */
INTERN_INLINE uint32_t *intern_slot(const struct intern *set, const void *key, size_t size,
                                    uint32_t hash)
{
    size_t mask = set->slots.count - 1;
    for (size_t i = hash & mask;; i = (i + 1) & mask) {
        uint32_t *slot = &set->slots.at[i];
        if (*slot == 0)
            return slot;
        const struct intern_member *member = &set->members.at[*slot - 1];
        if (member->hash == hash && member->size == size && memcmp(member->key, key, size) == 0)
            return slot;
    }
}

/* Returns the key's number, or NONE. */
INTERN_INLINE uint32_t intern_find(const struct intern *set, const void *key, size_t size)
{
    return set->slots.count ? *intern_slot(set, key, size, intern_hash(key, size)) - 1 : NONE;
}

/* Returns the key's number, which is the count before the call if the key is new. On failure
 * returns NONE and sets err. A struct that serves as a key must have no padding. */
INTERN_INLINE uint32_t intern_add(struct intern *set, const void *key, size_t size,
                                  struct error *err)
{
    uint32_t number = intern_find(set, key, size);
    return number != NONE ? number : intern_insert(set, key, size, err);
}

#endif
