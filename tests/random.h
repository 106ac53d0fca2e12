/* SplitMix64: the same numbers from a seed on every platform. */
#ifndef SKV_TESTS_RANDOM_H
#define SKV_TESTS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

static inline uint64_t random_bits(struct random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static inline int random_below(struct random *random, int limit)
{
    return (int)(random_bits(random) % (uint64_t)limit);
}

static inline bool one_in(struct random *random, int cases)
{
    return random_below(random, cases) == 0;
}

#define RANDOM_ITEM(random, array) ((array)[random_below(random, sizeof(array) / sizeof(array)[0])])

/* Fills `order` with a permutation of 0 to count - 1. */
static inline void random_order(struct random *random, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = random_below(random, i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

#endif
