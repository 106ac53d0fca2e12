/* The optimizers' formulas, written once for every precision and instruction set. The includer
 * defines first:
 *
 *   skv__real     float or double
 *   skv__lanes    skv__real, or a vector of them on which the arithmetic operators work
 *   SKV__FORMULA  the functions' qualifiers
 *
 * The order of operations fixes the bits of a result. A term whose factor is neutral is left out,
 * because 0 * infinity is NaN and -0 + 0 is +0. */
#ifndef SKV_OPS_KERNELS_FORMULAS_H
#define SKV_OPS_KERNELS_FORMULAS_H

struct skv__sgd {
    skv__real learning_rate;
    skv__real gradient_scale;
    skv__real weight_decay;
    skv__real momentum;
};

/* Returns the new weight. Without momentum, `velocity` is not touched. */
SKV__FORMULA skv__lanes skv__sgd_formula(struct skv__sgd sgd, skv__lanes weight,
                                         skv__lanes gradient, skv__lanes *velocity)
{
    if (sgd.gradient_scale != 1)
        gradient = sgd.gradient_scale * gradient;
    if (sgd.weight_decay != 0)
        gradient = gradient + sgd.weight_decay * weight;
    if (sgd.momentum != 0) {
        *velocity = sgd.momentum * *velocity + gradient;
        gradient = *velocity;
    }
    return weight - sgd.learning_rate * gradient;
}

#endif
