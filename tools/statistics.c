#include "tools/statistics.h"

#include <stdlib.h>

static int compare_samples(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

struct summary summarise(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return (struct summary){.median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
                            .spread = samples[count - 1] - samples[0]};
}
