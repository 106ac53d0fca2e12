/* Logistic regression on sparse data, on any number of ranks:
 *
 *     mpirun -n 2 linear --train a9a.train --test a9a.test
 *
 * sparse/trainer.c has the loop, and sparse/by_hand.c the pulls and pushes. */
#include "examples/sparse/trainer.h"

int main(int argc, char **argv)
{
    struct settings settings = {
        .program = "linear",
        .summary = "Trains logistic regression on sparse data. Use mpirun for several ranks.",
        .forward = linear_forward,
        .backward = linear_backward,
        .by_hand = true,
        .weights = {.learning_rate = 0.12, .weight_decay = 0.02},
    };
    settings_parse(&settings, argc, argv);
    return train_and_evaluate(&settings);
}
