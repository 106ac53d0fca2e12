/* Trains and evaluates a sparse model on any number of ranks. */
#ifndef EXAMPLES_SPARSE_TRAINER_H
#define EXAMPLES_SPARSE_TRAINER_H

#include "examples/sparse/settings.h"

/* The whole program. Returns its exit status. */
int train_and_evaluate(const struct settings *settings);

#endif
