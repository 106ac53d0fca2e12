/* The arithmetic on each element, written once for every precision and instruction set. The
 * includer defines first:
 *
 *   skv__real         float or double
 *   skv__lanes        skv__real, or a vector of them on which the arithmetic operators work
 *   SKV__FORMULA      the functions' qualifiers
 *   SKV__SQUARE_ROOT  the correctly rounded square root of each lane
 *   SKV__CHOOSE       for vectors only: the operator ?: on each lane
 *
 * The order of operations fixes the bits of a result. A scale, decay or momentum that is neutral is
 * left out, because 0 * infinity is NaN and -0 + 0 is +0.
 *
 * A new optimizer needs its formula here, a case in loops.h, its settings and state arrays in
 * settings.c, and its names in ops/optimizer.c. */
#ifndef SKV_OPS_KERNELS_FORMULAS_H
#define SKV_OPS_KERNELS_FORMULAS_H

#include "ops/kernels/settings.h"

#ifndef SKV__CHOOSE
#define SKV__CHOOSE(condition, yes, no) ((condition) ? (yes) : (no))
#endif

/* The settings, rounded to the sum type. */
struct skv__factors {
    bool divides, scales, limits, decays, shrinks, has_momentum, is_nesterov, is_centered;
    skv__real divisor, scale, limit, weight_decay, weight_factor, learning_rate, momentum;
    skv__real mean_decay, mean_gain, square_decay, square_gain, root_correction, epsilon, l1, l2;
};

SKV__FORMULA struct skv__factors skv__factors_of(const struct skv__update_settings *settings)
{
    struct skv__factors by;
    by.divisor = (skv__real)settings->divisor;
    by.scale = (skv__real)settings->scale;
    by.limit = (skv__real)settings->limit;
    by.weight_decay = (skv__real)settings->weight_decay;
    by.weight_factor = (skv__real)settings->weight_factor;
    by.learning_rate = (skv__real)settings->learning_rate;
    by.momentum = (skv__real)settings->momentum;
    by.mean_decay = (skv__real)settings->mean_decay;
    by.mean_gain = (skv__real)settings->mean_gain;
    by.square_decay = (skv__real)settings->square_decay;
    by.square_gain = (skv__real)settings->square_gain;
    by.root_correction = (skv__real)settings->root_correction;
    by.epsilon = (skv__real)settings->epsilon;
    by.l1 = (skv__real)settings->l1;
    by.l2 = (skv__real)settings->l2;
    by.divides = settings->divisor != 0;
    by.scales = by.scale != 1;
    by.limits = settings->limit != 0;
    by.decays = by.weight_decay != 0;
    by.shrinks = by.weight_factor != 1;
    by.has_momentum = by.momentum != 0;
    by.is_nesterov = settings->is_nesterov != 0;
    by.is_centered = settings->is_centered != 0;
    return by;
}

SKV__FORMULA skv__lanes skv__in_every_lane(skv__real value)
{
    skv__lanes zeros = {0};
    return value - zeros;
}

/* NaN stays NaN. */
SKV__FORMULA skv__lanes skv__clamped(skv__lanes value, skv__real limit)
{
    value = SKV__CHOOSE(value > limit, skv__in_every_lane(limit), value);
    return SKV__CHOOSE(value < -limit, skv__in_every_lane(-limit), value);
}

/* A condition for SKV__CHOOSE. */
#define SKV__IS_FINITE(value) ((value) * (skv__real)0 == (skv__real)0)

/* ---- Optimizers. Each returns the new weight. ---- */

SKV__FORMULA skv__lanes skv__sgd_formula(const struct skv__factors *by, skv__lanes weight,
                                         skv__lanes gradient, skv__lanes *velocity)
{
    if (by->has_momentum) {
        *velocity = by->momentum * *velocity + gradient;
        if (by->is_nesterov)
            gradient = gradient + by->momentum * *velocity;
        else
            gradient = *velocity;
    }
    return weight - by->learning_rate * gradient;
}

SKV__FORMULA skv__lanes skv__adam_formula(const struct skv__factors *by, skv__lanes weight,
                                          skv__lanes gradient, skv__lanes *mean,
                                          skv__lanes *mean_square)
{
    if (by->shrinks)
        weight = by->weight_factor * weight;
    *mean = by->mean_decay * *mean + by->mean_gain * gradient;
    *mean_square = by->square_decay * *mean_square + (by->square_gain * gradient) * gradient;
    return weight - (by->learning_rate * *mean) /
                        (SKV__SQUARE_ROOT(*mean_square) / by->root_correction + by->epsilon);
}

SKV__FORMULA skv__lanes skv__adagrad_formula(const struct skv__factors *by, skv__lanes weight,
                                             skv__lanes gradient, skv__lanes *square_sum)
{
    *square_sum = *square_sum + gradient * gradient;
    return weight - (by->learning_rate * gradient) / (SKV__SQUARE_ROOT(*square_sum) + by->epsilon);
}

SKV__FORMULA skv__lanes skv__rmsprop_formula(const struct skv__factors *by, skv__lanes weight,
                                             skv__lanes gradient, skv__lanes *mean_square,
                                             skv__lanes *velocity, skv__lanes *mean)
{
    *mean_square = by->square_decay * *mean_square + (by->square_gain * gradient) * gradient;
    skv__lanes spread = *mean_square;
    if (by->is_centered) {
        *mean = by->mean_decay * *mean + by->mean_gain * gradient;
        spread = spread - *mean * *mean;
    }
    return skv__sgd_formula(by, weight, gradient / (SKV__SQUARE_ROOT(spread) + by->epsilon),
                            velocity);
}

SKV__FORMULA skv__lanes skv__ftrl_formula(const struct skv__factors *by, skv__lanes weight,
                                          skv__lanes gradient, skv__lanes *z, skv__lanes *n)
{
    skv__lanes old_root = SKV__SQUARE_ROOT(*n);
    *n = *n + gradient * gradient;
    skv__lanes root = SKV__SQUARE_ROOT(*n);
    *z = *z + (gradient - ((root - old_root) * weight) / by->learning_rate);
    skv__lanes excess = skv__clamped(*z, by->l1) - *z;
    /* Without beta and decay, the divisor is 0 until the first gradient that is not. */
    return SKV__CHOOSE(excess == (skv__real)0, skv__in_every_lane(0),
                       excess / ((by->epsilon + root) / by->learning_rate + by->l2));
}

/* From the sum of the sources to the new weight. State that the settings do not use is left as it
 * is. */
SKV__FORMULA skv__lanes skv__updated(int formula, const struct skv__factors *by, skv__lanes weight,
                                     skv__lanes sum, skv__lanes *state)
{
    if (by->divides)
        sum = sum / by->divisor;
    if (by->scales)
        sum = by->scale * sum;
    if (by->limits)
        sum = skv__clamped(sum, by->limit);
    if (by->decays)
        sum = sum + by->weight_decay * weight;

    switch (formula) {
    case SKV__SGD_FORMULA:
        return skv__sgd_formula(by, weight, sum, &state[0]);
    case SKV__ADAM_FORMULA:
        return skv__adam_formula(by, weight, sum, &state[0], &state[1]);
    case SKV__ADAGRAD_FORMULA:
        return skv__adagrad_formula(by, weight, sum, &state[0]);
    case SKV__RMSPROP_FORMULA:
        return skv__rmsprop_formula(by, weight, sum, &state[0], &state[1], &state[2]);
    case SKV__FTRL_FORMULA:
        return skv__ftrl_formula(by, weight, sum, &state[0], &state[1]);
    default:
        return sum;
    }
}

/* ---- Master weights ---- */

/* Adding a remainder of 0 would turn -0 into +0. */
SKV__FORMULA skv__lanes skv__master_of(skv__lanes narrowed, skv__lanes remainder)
{
    return SKV__CHOOSE(remainder == (skv__real)0, narrowed, narrowed + remainder);
}

SKV__FORMULA skv__lanes skv__remainder_of(skv__lanes master, skv__lanes narrowed)
{
    return SKV__CHOOSE(SKV__IS_FINITE(narrowed), master - narrowed, skv__in_every_lane(0));
}

/* ---- Codes ---- */

/* Adds the gradient to the residual, and takes out what it returns: the value to send. Where the
 * sum is not finite, the residual stays and the result is NaN. */
SKV__FORMULA skv__lanes skv__quantised(int bits, skv__real threshold, skv__lanes gradient,
                                       skv__lanes *residual)
{
    skv__lanes total = *residual + gradient;
    skv__lanes sent;
    if (bits == 1) {
        sent = SKV__CHOOSE(total > threshold, skv__in_every_lane(1), skv__in_every_lane(-1));
    } else {
        sent =
            SKV__CHOOSE(total >= threshold, skv__in_every_lane(threshold), skv__in_every_lane(0));
        sent = SKV__CHOOSE(total <= -threshold, skv__in_every_lane(-threshold), sent);
    }
    *residual = SKV__CHOOSE(SKV__IS_FINITE(total), total - sent, *residual);
    return sent + total * (skv__real)0;
}

#endif
