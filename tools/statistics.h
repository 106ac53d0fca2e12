/* Summaries of a benchmark's samples. There must be at least one sample. */
#ifndef TOOLS_STATISTICS_H
#define TOOLS_STATISTICS_H

#include <stddef.h>

struct summary {
    double median;
    double spread; /* the largest sample less the smallest */
};

/* Sorts the samples. */
struct summary summarise(double *samples, size_t count);

#endif
