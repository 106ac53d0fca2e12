/* A small model with every optimizer, element type, compression and kind of key. */
#ifndef SKV_TESTS_CHECKPOINT_TRAINING_H
#define SKV_TESTS_CHECKPOINT_TRAINING_H

#include "files.h"

enum pushers {
    EVERY_RANK, /* with the mean, and with residuals where the store can compress */
    LAST_RANK   /* the results are then the same on any store and any number of ranks */
};

struct training {
    skv_runtime *runtime;
    skv_store *store;
    enum pushers pushers;
};

/* What rank 0 saves of the store, which shows all that it holds; empty on the other ranks. */
struct blob snapshot_of(skv_store *store);
#define STILL_HOLDS(store, snapshot) check_snapshot(HERE, store, snapshot)
void check_snapshot(struct place place, skv_store *store, struct blob expected);

/* With values that follow from the seed. */
void create_keys(struct training training, int seed);
void install_settings(struct training training);
/* Both of those, and the steps from 0 on. */
void start_training(struct training training, int steps);

/* The steps from `first` to before `end`. Step 1 also changes hyper-parameters. Does not wait. */
void train(struct training training, int first, int end);

/* The bits of all values, and of some rows that were never written. */
struct blob weights_of(struct training training);
#define HAS_WEIGHTS(training, expected) check_weights(HERE, training, expected)
void check_weights(struct place place, struct training training, struct blob expected);

#endif
