/* An optimizer's settings for one update, as every kernel takes them. All fields have eight bytes,
 * so that a device's compiler lays them out as the host's does. */
#ifndef SKV_OPS_KERNELS_SETTINGS_H
#define SKV_OPS_KERNELS_SETTINGS_H

#include "ops/kernels/element.h"

enum skv__formula {
    SKV__NO_FORMULA,
    SKV__REPLACE_FORMULA, /* the conditioned sum is the new weight */
    SKV__SGD_FORMULA,
    SKV__ADAM_FORMULA,
    SKV__ADAGRAD_FORMULA,
    SKV__RMSPROP_FORMULA,
    SKV__FTRL_FORMULA
};

struct skv__update_settings {
    int64_t formula;
    int64_t state_arrays;
    int64_t is_nesterov;
    int64_t is_centered;
    double divisor; /* 0: none */
    double scale;
    double limit;         /* 0: none */
    double weight_decay;  /* added to the gradient */
    double weight_factor; /* AdamW's 1 - learning_rate * weight_decay */
    double learning_rate; /* Adam's is divided by 1 - beta1^t, for update number t */
    double momentum;
    double mean_decay; /* beta1, or alpha */
    double mean_gain;  /* 1 less that */
    double square_decay;
    double square_gain;
    double root_correction; /* Adam's sqrt(1 - beta2^t) */
    double epsilon;         /* or FTRL's beta */
    double l1;
    double l2; /* FTRL's weight_decay */
};

/* The order of a sum of squares. The squares form rows of this width. Each run of FAN_IN rows is
 * added, from the first, into one row, and so on until one is left; that is added from the left.
 * Columns are a processor's lanes, and each column of each run is a device's thread. */
#define SKV__SQUARES_WIDTH 32
#define SKV__SQUARES_FAN_IN 64

/* The value that a 1-bit or 2-bit code stands for. */
SKV__ELEMENT float skv__meaning_of(int bits, float threshold, uint32_t code)
{
    float magnitude = bits == 1 ? 1 : threshold;
    if (bits == 2 && code < 2)
        return 0;
    return code & 1 ? magnitude : -magnitude;
}

#endif
