#include "examples/common/random.h"

uint64_t random_next(struct random *random)
{
    random->state += 0x9e3779b97f4a7c15U;
    uint64_t bits = random->state;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

void random_fill(struct random *random, float *values, size_t count, float limit)
{
    for (size_t i = 0; i < count; i++) {
        float zero_to_two = (float)(random_next(random) >> 40) * 0x1p-23F;
        values[i] = (zero_to_two - 1) * limit;
    }
}

void random_permutation(struct random *random, size_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = random_next(random) % (i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}
