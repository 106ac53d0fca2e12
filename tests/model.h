/* What a program must compute: all ranks, one operation after another, without the library. */
#ifndef SKV_TESTS_MODEL_H
#define SKV_TESTS_MODEL_H

#include "model_key.h"

struct model;

/* What the model takes from the library for one operation. */
struct observation {
    struct array initial_value; /* the whole untouched key, if it names an initializer */
    bool has_norm;
    double norm; /* a commit clips by this, whose last bits may differ from the model's own */
};

/* The array must outlive the model, and an item be complete before its operation runs. */
struct model *model_create(const struct program *program, const struct observation *observations);
void model_destroy(struct model *model);

/* Runs the operations before number `end` that have not run yet. */
void model_run_until(struct model *model, int end);

struct rows model_tensor(const struct model *model, int rank, int tensor);
/* Of an OP_NORM or an OP_COMMIT. */
double model_norm(const struct model *model, int operation);
/* What a pull writes to a tensor of that layout. Discard the result. */
struct rows model_pull(const struct model *model, int key, const struct layout *layout);
/* Null if there is no such key. */
const struct key *model_key(const struct model *model, int key);

/* ---- The caller's own computations, the same for the model and for the library ---- */

/* Ids are in no order and may repeat. Discard the results. */
struct rows initial_contents(const struct program *program, int rank, int tensor);
struct rows random_contents(const struct layout *layout, uint64_t seed);
/* The two may be one array. */
void mix_arrays(struct array target, struct array source);
/* Depends on each element's place in the key, which is `offset` for the first. */
void apply_updater(struct array value, struct array gradient, int64_t offset, int factor);

#endif
