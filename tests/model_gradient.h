/* What happens to the model's sums on their way to an update, and to outputs on their way back. */
#ifndef SKV_TESTS_MODEL_GRADIENT_H
#define SKV_TESTS_MODEL_GRADIENT_H

#include "model_key.h"

/* The key's own settings, and the store's where it has none and they are for it. */
struct settings settings_in_force(const struct settings *store, const struct key *key);

/* Turns one rank's sum into what the owners decode. An absent sum stays absent. `has_rows` says
 * that one of its values was row-sparse. */
void compress_sum(struct key *key, int rank, skv_compression compression, bool has_rows,
                  struct table sum);
/* The key's value as outputs get it. Discard the result. */
struct table value_for_outputs(const struct key *key, skv_compression compression);

bool holds_gradients(const struct key *key);
/* The square of the total's part of a step's norm. */
double squared_norm(const struct settings *settings, int ranks, struct table total);
/* The mean, the scale times `factor`, and clipping by value, in place. */
void treat_total(const struct settings *settings, int ranks, double factor, struct table total);

#endif
