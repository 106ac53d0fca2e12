#include "examples/sparse/metrics.h"

#include <math.h>
#include <stdlib.h>

double log_loss(double score, bool positive)
{
    const double error = positive ? -score : score;
    return fmax(error, 0) + log1p(exp(-fabs(error)));
}

double log_loss_backward(const float *scores, const bool *positive, size_t count, float *deltas)
{
    double loss = 0;
    for (size_t e = 0; e < count; e++) {
        const double score = scores[e];
        loss += log_loss(score, positive[e]);
        deltas[e] = (float)(1 / (1 + exp(-score)) - positive[e]);
    }
    return loss;
}

static int compare_scores(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

double area_under_curve(double *negatives, size_t negative_count, double *positives,
                        size_t positive_count)
{
    if (negative_count == 0 || positive_count == 0)
        return NAN;
    qsort(negatives, negative_count, sizeof *negatives, compare_scores);
    qsort(positives, positive_count, sizeof *positives, compare_scores);
    double ordered_pairs = 0;
    size_t below = 0;
    size_t not_above = 0;
    for (size_t i = 0; i < positive_count; i++) {
        while (below < negative_count && negatives[below] < positives[i])
            below++;
        while (not_above < negative_count && negatives[not_above] <= positives[i])
            not_above++;
        ordered_pairs += (double)(below + not_above) / 2;
    }
    return ordered_pairs / ((double)negative_count * (double)positive_count);
}
