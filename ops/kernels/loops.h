/* Floating-point loops, compiled once for each precision and instruction set. The includer makes
 * the definitions that formulas.h asks for, and exports add_arrays() and update_arrays().
 *
 * A new optimizer needs its formula in formulas.h, its loop and a case here, a case in
 * device/items.h, and its settings and state arrays in pass.c. */
#ifndef SKV_OPS_KERNELS_LOOPS_H
#define SKV_OPS_KERNELS_LOOPS_H

#include "ops/kernels/formulas.h"
#include "ops/kernels/set.h"

#include <string.h>

enum {
    LANES_SIZE = sizeof(skv__lanes),
    LANE_COUNT = LANES_SIZE / sizeof(skv__real)
};

_Static_assert(SKV__COUNT_MULTIPLE % LANE_COUNT == 0, "the loops handle no partial vector");

SKV__FORMULA skv__lanes load(const void *array, size_t index)
{
    skv__lanes lanes;
    memcpy(&lanes, (const skv__real *)array + index, sizeof lanes);
    return lanes;
}

SKV__FORMULA void store(void *array, size_t index, skv__lanes lanes)
{
    memcpy((skv__real *)array + index, &lanes, sizeof lanes);
}

SKV__FORMULA void add_arrays(void *sum, const void *left, const void *right, size_t count)
{
    for (size_t i = 0; i < count; i += LANE_COUNT)
        store(sum, i, load(left, i) + load(right, i));
}

/* These take `update` by value, so that the compiler knows that a store changes no field of it. */
SKV__FORMULA void update_by_sgd(struct skv__update update)
{
    const struct skv__gradient_terms terms = skv__gradient_terms_of(update.settings);
    const struct skv__sgd sgd = skv__sgd_of(update.settings);

    for (size_t i = 0; i < update.count; i += LANE_COUNT) {
        skv__lanes weight = load(update.weights, i);
        skv__lanes gradient = skv__gradient_formula(terms, weight, load(update.gradients, i));
        skv__lanes velocity = {0};
        if (sgd.momentum != 0)
            velocity = load(update.state[0], i);
        store(update.weights, i, skv__sgd_formula(sgd, weight, gradient, &velocity));
        if (sgd.momentum != 0)
            store(update.state[0], i, velocity);
    }
}

SKV__FORMULA void update_by_adam(struct skv__update update)
{
    const struct skv__gradient_terms terms = skv__gradient_terms_of(update.settings);
    const struct skv__adam adam = skv__adam_of(update.settings);

    for (size_t i = 0; i < update.count; i += LANE_COUNT) {
        skv__lanes weight = load(update.weights, i);
        skv__lanes gradient = skv__gradient_formula(terms, weight, load(update.gradients, i));
        skv__lanes mean = load(update.state[0], i);
        skv__lanes mean_square = load(update.state[1], i);
        store(update.weights, i, skv__adam_formula(adam, weight, gradient, &mean, &mean_square));
        store(update.state[0], i, mean);
        store(update.state[1], i, mean_square);
    }
}

SKV__FORMULA void update_by_adagrad(struct skv__update update)
{
    const struct skv__gradient_terms terms = skv__gradient_terms_of(update.settings);
    const struct skv__adagrad adagrad = skv__adagrad_of(update.settings);

    for (size_t i = 0; i < update.count; i += LANE_COUNT) {
        skv__lanes weight = load(update.weights, i);
        skv__lanes gradient = skv__gradient_formula(terms, weight, load(update.gradients, i));
        skv__lanes square_sum = load(update.state[0], i);
        store(update.weights, i, skv__adagrad_formula(adagrad, weight, gradient, &square_sum));
        store(update.state[0], i, square_sum);
    }
}

SKV__FORMULA void update_arrays(const struct skv__update *update)
{
    switch ((enum skv__formula)update->settings->formula) {
    case SKV__SGD_FORMULA:
        update_by_sgd(*update);
        break;
    case SKV__ADAM_FORMULA:
        update_by_adam(*update);
        break;
    case SKV__ADAGRAD_FORMULA:
        update_by_adagrad(*update);
        break;
    case SKV__NO_FORMULA:
        break;
    }
}

#endif
