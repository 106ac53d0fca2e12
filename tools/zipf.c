#include "tools/zipf.h"

#include <math.h>

#define EXPONENT 1.1
#define SCATTER 2654435761U

/* In (0, 1]. */
static double uniform(struct random *random)
{
    return (double)((random_next(random) >> 11) + 1) * 0x1p-53;
}

/* Devroye's rejection method. As in NumPy, a draw that int64 cannot hold is made again. */
static uint64_t draw(struct random *random)
{
    const double first_ratio = pow(2, EXPONENT - 1);
    for (;;) {
        const double rank = floor(pow(uniform(random), -1 / (EXPONENT - 1)));
        if (rank >= 0x1p63)
            continue;
        const double ratio = pow(1 + 1 / rank, EXPONENT - 1);
        if (uniform(random) * rank * (ratio - 1) / (first_ratio - 1) <= ratio / first_ratio)
            return (uint64_t)rank;
    }
}

void zipf_fill(struct random *random, int64_t *ids, size_t count, int64_t rows)
{
    for (size_t i = 0; i < count; i++)
        ids[i] = (int64_t)(draw(random) * SCATTER % (uint64_t)rows);
}
