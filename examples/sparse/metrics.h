/* How good scores are. A score is the log of the odds that an example is positive. */
#ifndef EXAMPLES_SPARSE_METRICS_H
#define EXAMPLES_SPARSE_METRICS_H

#include <stdbool.h>
#include <stddef.h>

/* -ln(the probability of the true class); finite for any finite score. */
double log_loss(double score, bool positive);

/* Returns the examples' summed log loss, and sets `deltas` to its gradient. */
double log_loss_backward(const float *scores, const bool *positive, size_t count, float *deltas);

/* The share of (negative, positive) pairs that the scores put in that order, a tie counting as
 * half; NaN if there is no pair. Sorts both arrays, which must not hold NaN. */
double area_under_curve(double *negatives, size_t negative_count, double *positives,
                        size_t positive_count);

#endif
