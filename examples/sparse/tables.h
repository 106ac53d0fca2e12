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
struct table {
    skv_key key;
    skv_key_options key_options;
    skv_optimizer optimizer;
    skv_tensor *value;
    skv_tensor *gradient;
};

struct tables {
    skv_store *store;
    int count;
    size_t factor_count;
    struct table at[MAX_TABLES];
};

/* Creates the tensors and describes the keys, which the store does not have yet. */
skv_status tables_create(struct tables *tables, const struct job *job,
                         const struct settings *settings, const struct data *data);

/* The tensors' arrays. They are valid until the next pull, or the next list of rows. */
struct parameters tables_values(const struct tables *tables);
struct parameters tables_gradients(const struct tables *tables);

/* Makes a row-sparse tensor, which must be free, list the batch's rows. */
skv_status list_batch_rows(skv_tensor *tensor, const struct batch *batch);

/* Fetches every row that training has touched. */
skv_status tables_checksum(const struct tables *tables, uint32_t *checksum);

#endif
