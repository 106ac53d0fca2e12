/* The model on the store: a dense bias, and row-sparse tables with a row for each feature. The
 * store runs the optimizer; a rank holds only the rows of its current batch. */
#ifndef EXAMPLES_SPARSE_TABLES_H
#define EXAMPLES_SPARSE_TABLES_H

#include "examples/sparse/settings.h"

enum {
    TABLE_BIAS,
    TABLE_WEIGHTS,
    TABLE_FACTORS,
    MAX_TABLES
};

/* The runtime owns the tensors. */
struct tables {
    skv_store *store;
    int count;
    size_t factor_count;
    skv_tensor *values[MAX_TABLES];
    skv_tensor *gradients[MAX_TABLES];
};

/* All ranks call it. */
skv_status tables_create(struct tables *tables, const struct job *job,
                         const struct settings *settings, int64_t features);

/* Fetches the batch's rows and waits for them. They are valid until the next pull. */
skv_status tables_pull(const struct tables *tables, const struct batch *batch,
                       struct parameters *parameters);

/* Gives the arrays to fill with the batch's gradients. The push sends them without waiting. */
skv_status tables_open_gradients(const struct tables *tables, const struct batch *batch,
                                 struct parameters *gradients);
skv_status tables_push(const struct tables *tables);

/* Pulls every row that training has touched. */
skv_status tables_checksum(const struct tables *tables, uint32_t *checksum);

#endif
