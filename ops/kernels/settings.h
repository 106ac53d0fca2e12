/* An optimizer's settings for one update, as every kernel takes them. All fields have eight bytes,
 * so that a device's compiler lays them out as the host's does. */
#ifndef SKV_OPS_KERNELS_SETTINGS_H
#define SKV_OPS_KERNELS_SETTINGS_H

#include "ops/kernels/element.h"

enum skv__formula {
    SKV__NO_FORMULA,
    SKV__SGD_FORMULA,
    SKV__ADAM_FORMULA,
    SKV__ADAGRAD_FORMULA
};

struct skv__update_settings {
    int64_t formula;
    int64_t state_arrays;
    double gradient_scale;
    double weight_decay;
    double learning_rate;
    double momentum;
    double beta1;
    double one_minus_beta1;
    double beta2;
    double one_minus_beta2;
    double epsilon;
    double step_size;       /* Adam's learning_rate / (1 - beta1^t), for update number t */
    double root_correction; /* and its sqrt(1 - beta2^t) */
};

#endif
