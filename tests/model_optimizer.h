/* The formulas of optimizer.h, with every operation rounded as the library's types round it. */
#ifndef SKV_TESTS_MODEL_OPTIMIZER_H
#define SKV_TESTS_MODEL_OPTIMIZER_H

#include "model_key.h"

/* Changes element i of the key's master and states. The gradient is scaled and clipped already. */
void optimize_element(struct key *key, const skv_optimizer *optimizer, size_t i, double gradient);

#endif
