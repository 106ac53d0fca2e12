#include "examples/sparse/tables.h"

#include "examples/common/checksum.h"
#include "examples/common/try.h"

#include <string.h>

static const double first_factor_deviation = 0.01;

static skv_key key_of(int table)
{
    if (table == TABLE_BIAS)
        return skv_key_str("bias");
    return skv_key_str(table == TABLE_WEIGHTS ? "weights" : "factors");
}

/* The linear part is the smaller, and is needed first. */
static int priority_of(int table)
{
    return -table;
}

static skv_status create_tensor(const struct tables *tables, skv_runtime *runtime, int table,
                                int64_t features, skv_tensor **tensor)
{
    if (table == TABLE_BIAS)
        return skv_tensor_create(runtime, SKV_FLOAT32, 0, NULL, tensor);
    const int64_t shape[] = {features, table == TABLE_FACTORS ? (int64_t)tables->factor_count : 1};
    return skv_sparse_create(runtime, SKV_FLOAT32, 2, shape, tensor);
}

static skv_optimizer optimizer_of(int table, const struct job *job, const struct settings *settings)
{
    const struct tuning *tuning = table == TABLE_FACTORS ? &settings->factors : &settings->weights;
    skv_optimizer adagrad = skv_adagrad(tuning->learning_rate);
    if (table == TABLE_WEIGHTS)
        adagrad.weight_decay = tuning->weight_decay;
    if (table == TABLE_FACTORS) {
        /* A factor's gradient shrinks with the other factors, so a decay that outweighed a small
         * batch would hold them all at zero. An asynchronous update has one rank's examples. */
        const int updates_per_step = strstr(skv_store_type(job->store), "async") ? job->ranks : 1;
        adagrad.weight_decay = tuning->weight_decay * (double)settings->batch / updates_per_step;
    }
    return adagrad;
}

static skv_status create_key(const struct tables *tables, int table, const struct job *job,
                             const struct settings *settings)
{
    /* Factors that are all zero have no gradient, so theirs start at random. */
    const skv_key_options random_rows = {.size = sizeof random_rows,
                                         .initializer = SKV_INIT_NORMAL,
                                         .scale = first_factor_deviation,
                                         .seed = (uint64_t)settings->seed};
    TRY(skv_init(tables->store, key_of(table), tables->values[table],
                 table == TABLE_FACTORS ? &random_rows : NULL));
    const skv_optimizer optimizer = optimizer_of(table, job, settings);
    return skv_key_set_optimizer(tables->store, key_of(table), &optimizer);
}

skv_status tables_create(struct tables *tables, const struct job *job,
                         const struct settings *settings, int64_t features)
{
    *tables = (struct tables){.store = job->store,
                              .count = settings->factor_count ? MAX_TABLES : TABLE_FACTORS,
                              .factor_count = (size_t)settings->factor_count};
    for (int table = 0; table < tables->count; table++) {
        TRY(create_tensor(tables, job->runtime, table, features, &tables->values[table]));
        TRY(create_tensor(tables, job->runtime, table, features, &tables->gradients[table]));
        TRY(create_key(tables, table, job, settings));
    }
    return skv_barrier(tables->store);
}

/* Waits until the tensor is free. A row-sparse one then lists the batch's rows. */
static skv_status claim_for_batch(skv_tensor *tensor, const struct batch *batch)
{
    TRY(skv_wait_write(tensor));
    if (!skv_tensor_is_sparse(tensor))
        return SKV_OK;
    TRY(skv_sparse_resize(tensor, (int64_t)batch->rows));
    if (batch->rows > 0)
        memcpy(skv_sparse_ids(tensor), batch->ids, batch->rows * sizeof *batch->ids);
    return SKV_OK;
}

static struct parameters arrays_of(const struct tables *tables, skv_tensor *const *tensors)
{
    return (struct parameters){.bias = skv_tensor_data(tensors[TABLE_BIAS]),
                               .weights = skv_tensor_data(tensors[TABLE_WEIGHTS]),
                               .factors = skv_tensor_data(tensors[TABLE_FACTORS]),
                               .factor_count = tables->factor_count};
}

skv_status tables_pull(const struct tables *tables, const struct batch *batch,
                       struct parameters *parameters)
{
    TRY(skv_pull(tables->store, key_of(TABLE_BIAS), tables->values[TABLE_BIAS],
                 priority_of(TABLE_BIAS)));
    for (int table = TABLE_WEIGHTS; table < tables->count; table++) {
        /* One tensor names the rows and receives them. */
        skv_tensor *rows = tables->values[table];
        TRY(claim_for_batch(rows, batch));
        TRY(skv_row_sparse_pull(tables->store, key_of(table), rows, rows, priority_of(table)));
    }
    for (int table = 0; table < tables->count; table++)
        TRY(skv_wait_read(tables->values[table]));
    *parameters = arrays_of(tables, tables->values);
    return SKV_OK;
}

skv_status tables_open_gradients(const struct tables *tables, const struct batch *batch,
                                 struct parameters *gradients)
{
    for (int table = 0; table < tables->count; table++)
        TRY(claim_for_batch(tables->gradients[table], batch));
    *gradients = arrays_of(tables, tables->gradients);
    return SKV_OK;
}

skv_status tables_push(const struct tables *tables)
{
    for (int table = 0; table < tables->count; table++)
        TRY(skv_push(tables->store, key_of(table), tables->gradients[table], priority_of(table)));
    return SKV_OK;
}

skv_status tables_checksum(const struct tables *tables, uint32_t *checksum)
{
    *checksum = 0;
    for (int table = 0; table < tables->count; table++) {
        skv_tensor *tensor = tables->values[table];
        TRY(skv_pull(tables->store, key_of(table), tensor, priority_of(table)));
        TRY(skv_wait_read(tensor));
        const size_t rows = (size_t)skv_sparse_count(tensor);
        const size_t elements =
            table == TABLE_BIAS ? 1 : rows * (size_t)skv_tensor_shape(tensor)[1];
        if (rows > 0)
            *checksum = checksum_add(*checksum, skv_sparse_ids(tensor), rows * sizeof(int64_t));
        if (elements > 0)
            *checksum = checksum_add(*checksum, skv_tensor_data(tensor), elements * sizeof(float));
    }
    return SKV_OK;
}
