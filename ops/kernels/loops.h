/* Floating-point loops, compiled once for each precision and instruction set. The includer makes
 * the definitions that formulas.h asks for, and exports add_arrays() and update_arrays().
 *
 * A new optimizer needs its formula in formulas.h, its loop and a case here, and a case in
 * skv__state_arrays(). */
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

SKV__FORMULA skv__real gradient_scale_of(const skv_optimizer *optimizer)
{
    return optimizer->gradient_scale == 0 ? 1 : (skv__real)optimizer->gradient_scale;
}

/* By value, so that the compiler knows that a store changes none of the fields. */
SKV__FORMULA void update_by_sgd(struct skv__update update)
{
    const struct skv__sgd sgd = {
        .learning_rate = (skv__real)update.optimizer->learning_rate,
        .gradient_scale = gradient_scale_of(update.optimizer),
        .weight_decay = (skv__real)update.optimizer->weight_decay,
        .momentum = (skv__real)update.optimizer->momentum,
    };

    for (size_t i = 0; i < update.count; i += LANE_COUNT) {
        skv__lanes velocity = {0};
        if (sgd.momentum != 0)
            velocity = load(update.state[0], i);
        store(update.weights, i,
              skv__sgd_formula(sgd, load(update.weights, i), load(update.gradients, i), &velocity));
        if (sgd.momentum != 0)
            store(update.state[0], i, velocity);
    }
}

SKV__FORMULA void update_arrays(const struct skv__update *update)
{
    switch (update->optimizer->kind) {
    case SKV_OPTIMIZER_SGD:
        update_by_sgd(*update);
        break;
    }
}

#endif
