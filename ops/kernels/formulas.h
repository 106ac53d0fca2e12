/* The optimizers' formulas, written once for every precision and instruction set. The includer
 * defines first:
 *
 *   skv__real         float or double
 *   skv__lanes        skv__real, or a vector of them on which the arithmetic operators work
 *   SKV__FORMULA      the functions' qualifiers
 *   SKV__SQUARE_ROOT  the correctly rounded square root of each lane
 *
 * The order of operations fixes the bits of a result. A scale, decay or momentum that is neutral is
 * left out, because 0 * infinity is NaN and -0 + 0 is +0. */
#ifndef SKV_OPS_KERNELS_FORMULAS_H
#define SKV_OPS_KERNELS_FORMULAS_H

#include "ops/kernels/settings.h"

struct skv__gradient_terms {
    skv__real scale;
    skv__real weight_decay;
};

struct skv__sgd {
    skv__real learning_rate;
    skv__real momentum;
};

struct skv__adam {
    skv__real beta1;
    skv__real one_minus_beta1;
    skv__real beta2;
    skv__real one_minus_beta2;
    skv__real step_size;       /* learning_rate / (1 - beta1^t) */
    skv__real root_correction; /* sqrt(1 - beta2^t) */
    skv__real epsilon;
};

struct skv__adagrad {
    skv__real learning_rate;
    skv__real epsilon;
};

SKV__FORMULA struct skv__gradient_terms
skv__gradient_terms_of(const struct skv__update_settings *settings)
{
    struct skv__gradient_terms terms = {(skv__real)settings->gradient_scale,
                                        (skv__real)settings->weight_decay};
    return terms;
}

SKV__FORMULA struct skv__sgd skv__sgd_of(const struct skv__update_settings *settings)
{
    struct skv__sgd sgd = {(skv__real)settings->learning_rate, (skv__real)settings->momentum};
    return sgd;
}

SKV__FORMULA struct skv__adam skv__adam_of(const struct skv__update_settings *settings)
{
    struct skv__adam adam = {(skv__real)settings->beta1,     (skv__real)settings->one_minus_beta1,
                             (skv__real)settings->beta2,     (skv__real)settings->one_minus_beta2,
                             (skv__real)settings->step_size, (skv__real)settings->root_correction,
                             (skv__real)settings->epsilon};
    return adam;
}

SKV__FORMULA struct skv__adagrad skv__adagrad_of(const struct skv__update_settings *settings)
{
    struct skv__adagrad adagrad = {(skv__real)settings->learning_rate,
                                   (skv__real)settings->epsilon};
    return adagrad;
}

/* The gradient that every optimizer starts from. The other formulas return the new weight. */
SKV__FORMULA skv__lanes skv__gradient_formula(struct skv__gradient_terms terms, skv__lanes weight,
                                              skv__lanes gradient)
{
    if (terms.scale != 1)
        gradient = terms.scale * gradient;
    if (terms.weight_decay != 0)
        gradient = gradient + terms.weight_decay * weight;
    return gradient;
}

/* Without momentum, `velocity` is not touched. */
SKV__FORMULA skv__lanes skv__sgd_formula(struct skv__sgd sgd, skv__lanes weight,
                                         skv__lanes gradient, skv__lanes *velocity)
{
    if (sgd.momentum != 0) {
        *velocity = sgd.momentum * *velocity + gradient;
        gradient = *velocity;
    }
    return weight - sgd.learning_rate * gradient;
}

SKV__FORMULA skv__lanes skv__adam_formula(struct skv__adam adam, skv__lanes weight,
                                          skv__lanes gradient, skv__lanes *mean,
                                          skv__lanes *mean_square)
{
    *mean = adam.beta1 * *mean + adam.one_minus_beta1 * gradient;
    *mean_square = adam.beta2 * *mean_square + (adam.one_minus_beta2 * gradient) * gradient;
    return weight - (adam.step_size * *mean) /
                        (SKV__SQUARE_ROOT(*mean_square) / adam.root_correction + adam.epsilon);
}

SKV__FORMULA skv__lanes skv__adagrad_formula(struct skv__adagrad adagrad, skv__lanes weight,
                                             skv__lanes gradient, skv__lanes *square_sum)
{
    *square_sum = *square_sum + gradient * gradient;
    return weight -
           (adagrad.learning_rate * gradient) / (SKV__SQUARE_ROOT(*square_sum) + adagrad.epsilon);
}

#endif
