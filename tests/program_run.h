/* One rank's run of a program on the library. */
#ifndef SKV_TESTS_PROGRAM_RUN_H
#define SKV_TESTS_PROGRAM_RUN_H

#include "model.h"

extern const skv_key key_names[KEYS];

struct updater {
    const struct program *program;
    int factor;
};

struct run {
    const struct program *program;
    struct model *model;
    int rank;
    int position; /* operations issued */
    skv_runtime *runtime;
    skv_store *store;
    skv_tensor *tensors[TENSORS];
    skv_tensor *norms[MAX_OPERATIONS]; /* those that the model has not reached */
    struct observation observations[MAX_OPERATIONS];
    struct updater updaters[MAX_FACTOR + 1];
};

/* For the operations of which is_setting() is true. */
skv_status issue_setting(struct run *run, const struct operation *operation);

#endif
