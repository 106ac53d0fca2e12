/* A factorization machine on sparse data, on any number of ranks:
 *
 *     mpirun -n 2 factorization_machine --store dist_async
 *
 * sparse/trainer.c has the loop, and sparse/by_graph.c the graphs for training and testing. */
#include "examples/sparse/trainer.h"

int main(int argc, char **argv)
{
    struct settings settings = {
        .program = "factorization_machine",
        .summary = "Trains a factorization machine on sparse data. Use mpirun for several ranks.",
        .forward = factorization_forward,
        .backward = factorization_backward,
        .factor_count = 16,
        .weights = {.learning_rate = 0.12, .weight_decay = 0.02},
        .factors = {.learning_rate = 0.02, .weight_decay = 0.0015},
    };
    settings_parse(&settings, argc, argv);
    return train_and_evaluate(&settings);
}
