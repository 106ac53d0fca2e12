/* Short forms for tests of what happens to gradients. */
#ifndef SKV_TESTS_GRADIENT_FIXTURES_H
#define SKV_TESTS_GRADIENT_FIXTURES_H

#include "sparse_fixtures.h"

bool is_last_rank(void);
/* The tensor on the last rank, and no gradient on the others. */
skv_tensor *from_last_rank(skv_tensor *tensor);

void use_optimizer(skv_store *store, skv_optimizer optimizer);
void use_gradient_options(skv_store *store, bool mean, double clip_value);
void use_compression(skv_store *store, skv_compression_kind kind, double threshold);
bool can_compress(const skv_store *store);

/* A whole step of one push. */
void step_with(skv_store *store, skv_key key, skv_tensor *gradient, skv_commit_options options);
#define COMMIT(...) ((skv_commit_options){.size = sizeof(skv_commit_options), __VA_ARGS__})

/* Waits for the tensor first. */
double element_of(skv_tensor *tensor, size_t index);

#endif
