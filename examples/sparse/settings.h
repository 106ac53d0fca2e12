/* What sets the two sparse programs apart, and their command line. */
#ifndef EXAMPLES_SPARSE_SETTINGS_H
#define EXAMPLES_SPARSE_SETTINGS_H

#include "examples/common/run_options.h"
#include "examples/sparse/data.h"
#include "examples/sparse/model.h"

/* AdaGrad's settings for a key. The decay is added to the batch's summed gradient, and so reaches
 * only the batch's rows. */
struct tuning {
    double learning_rate;
    double weight_decay;
};

struct settings {
    const char *program;
    const char *summary;
    forward_pass *forward;
    backward_pass *backward;
    bool by_hand;         /* false: as a graph */
    int64_t factor_count; /* 0: the model has no factors, and no options for them */
    struct tuning weights;
    struct tuning factors; /* its decay is for each example of the batch */

    /* These have the same defaults in both programs. */
    const char *store;
    struct data_source source;
    int64_t epochs;
    int64_t batch; /* over all ranks */
    int64_t seed;
    int64_t max_staleness; /* 0: no bound */
    struct run_options run;
};

/* Fills the second group of fields, and overrides the first. Exits after --help or a mistake. */
void settings_parse(struct settings *settings, int argc, char **argv);

#endif
