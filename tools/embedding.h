/* The sparse benchmark's workload: a table on a store, trained by AdaGrad. An example's loss is the
 * squared norm of the sum of its rows. */
#ifndef TOOLS_EMBEDDING_H
#define TOOLS_EMBEDDING_H

#include "examples/common/job.h"
#include "tools/batch_index.h"

struct embedding_sizes {
    int64_t rows;
    int64_t width;
    int64_t examples;
    int64_t ids_per_example;
};

/* The tensors are the library's, and go with the job. */
struct embedding {
    struct embedding_sizes sizes;
    skv_store *store;
    skv_key key;
    struct batch_index index;
    skv_tensor *weights;  /* row-sparse: the batch's rows */
    skv_tensor *gradient; /* row-sparse, with the same ids */
    skv_tensor *sums;     /* (examples, width) */
};

/* All ranks call it. Call embedding_free() whatever the result. */
skv_status embedding_create(const struct job *job, skv_store *store, skv_key key,
                            struct embedding_sizes sizes, struct embedding *embedding);
void embedding_free(struct embedding *embedding);

/* Pulls the batch's rows, as they are after every earlier push, and gives the mean loss. */
skv_status embedding_forward(struct embedding *embedding, const int64_t *ids, double *loss);

/* Pushes the gradient of the last forward pass. */
skv_status embedding_backward(struct embedding *embedding);

#endif
