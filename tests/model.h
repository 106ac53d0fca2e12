/* What a program must compute: all ranks, one operation after another, without the library. */
#ifndef SKV_TESTS_MODEL_H
#define SKV_TESTS_MODEL_H

#include "program.h"

struct model;

struct model *model_create(const struct program *program);
void model_destroy(struct model *model);

/* Runs the operations before number `end` that have not run yet. */
void model_run_until(struct model *model, int end);

struct array model_tensor(const struct model *model, int rank, int tensor);
/* `data` is null if there is no such key. */
struct array model_key(const struct model *model, int key);

/* ---- The caller's own computations, the same for the model and for the library ---- */

void fill_initially(struct array array, const struct program *program, int rank, int tensor);
void fill_randomly(struct array array, uint64_t seed);
/* The two may be one array. */
void mix_arrays(struct array target, struct array source);
/* Depends on each element's place in the key, which is `offset` for the first. */
void apply_updater(struct array value, struct array gradient, int64_t offset, int factor);

#endif
