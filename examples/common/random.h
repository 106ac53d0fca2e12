/* Seeded random numbers (SplitMix64) that are the same on every rank and machine. */
#ifndef EXAMPLES_COMMON_RANDOM_H
#define EXAMPLES_COMMON_RANDOM_H

#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state; /* start it at the seed */
};

uint64_t random_next(struct random *random);

/* A one-to-one mixing of the bits. */
static inline uint64_t random_hash(uint64_t value)
{
    struct random random = {value};
    return random_next(&random);
}

/* Uniform in [-limit, limit). */
void random_fill(struct random *random, float *values, size_t count, float limit);

/* Sets `order` to a permutation of 0 to count - 1. */
void random_permutation(struct random *random, size_t *order, size_t count);

#endif
