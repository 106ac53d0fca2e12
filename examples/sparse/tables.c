#include "examples/sparse/tables.h"

#include "examples/common/checksum.h"
#include "examples/common/try.h"

#include <math.h>
#include <string.h>

static const double first_factor_deviation = 0.01;

static skv_status create_tensor(const struct tables *tables, skv_runtime *runtime, int table,
                                int64_t features, skv_tensor **tensor)
{
    if (table == TABLE_BIAS)
        return skv_tensor_create(runtime, SKV_FLOAT32, 0, NULL, tensor);
    const int64_t shape[] = {features, table == TABLE_FACTORS ? (int64_t)tables->factor_count : 1};
    return skv_sparse_create(runtime, SKV_FLOAT32, 2, shape, tensor);
}

static struct table describe(const char *name, double learning_rate, double weight_decay)
{
    struct table table = {.key = skv_key_str(name),
                          .key_options = {.size = sizeof table.key_options},
                          .optimizer = skv_adagrad(learning_rate)};
    table.optimizer.weight_decay = weight_decay;
    return table;
}

static struct table describe_factors(const struct job *job, const struct settings *settings,
                                     const struct data *data)
{
    /* A factor's gradient shrinks with the other factors, so a decay that outweighed a small batch
     * would hold them all at zero. An asynchronous update has one rank's examples. */
    const double examples = fmin((double)settings->batch, (double)data->train_examples);
    const int updates_per_step = strstr(skv_store_type(job->store), "async") ? job->ranks : 1;
    struct table table = describe("factors", settings->factors.learning_rate,
                                  settings->factors.weight_decay * examples / updates_per_step);
    /* Factors that are all zero have no gradient, so theirs start at random. */
    table.key_options.initializer = SKV_INIT_NORMAL;
    table.key_options.scale = first_factor_deviation;
    table.key_options.seed = (uint64_t)settings->seed;
    return table;
}

skv_status tables_create(struct tables *tables, const struct job *job,
                         const struct settings *settings, const struct data *data)
{
    const struct tuning *tuning = &settings->weights;
    *tables = (struct tables){
        .store = job->store,
        .count = settings->factor_count ? MAX_TABLES : TABLE_FACTORS,
        .factor_count = (size_t)settings->factor_count,
        .at = {[TABLE_BIAS] = describe("bias", tuning->learning_rate, 0),
               [TABLE_WEIGHTS] = describe("weights", tuning->learning_rate, tuning->weight_decay),
               [TABLE_FACTORS] = describe_factors(job, settings, data)}};
    for (int t = 0; t < tables->count; t++) {
        TRY(create_tensor(tables, job->runtime, t, data->features, &tables->at[t].value));
        TRY(create_tensor(tables, job->runtime, t, data->features, &tables->at[t].gradient));
    }
    return SKV_OK;
}

struct parameters tables_values(const struct tables *tables)
{
    return (struct parameters){.bias = skv_tensor_data(tables->at[TABLE_BIAS].value),
                               .weights = skv_tensor_data(tables->at[TABLE_WEIGHTS].value),
                               .factors = skv_tensor_data(tables->at[TABLE_FACTORS].value),
                               .factor_count = tables->factor_count};
}

struct parameters tables_gradients(const struct tables *tables)
{
    return (struct parameters){.bias = skv_tensor_data(tables->at[TABLE_BIAS].gradient),
                               .weights = skv_tensor_data(tables->at[TABLE_WEIGHTS].gradient),
                               .factors = skv_tensor_data(tables->at[TABLE_FACTORS].gradient),
                               .factor_count = tables->factor_count};
}

skv_status list_batch_rows(skv_tensor *tensor, const struct batch *batch)
{
    TRY(skv_sparse_resize(tensor, (int64_t)batch->rows));
    if (batch->rows > 0)
        memcpy(skv_sparse_ids(tensor), batch->ids, batch->rows * sizeof *batch->ids);
    return SKV_OK;
}

skv_status tables_checksum(const struct tables *tables, uint32_t *checksum)
{
    *checksum = 0;
    for (int t = 0; t < tables->count; t++) {
        skv_tensor *tensor = tables->at[t].value;
        TRY(skv_pull(tables->store, tables->at[t].key, tensor, 0));
        TRY(skv_wait_read(tensor));
        const size_t rows = (size_t)skv_sparse_count(tensor);
        const size_t elements = t == TABLE_BIAS ? 1 : rows * (size_t)skv_tensor_shape(tensor)[1];
        if (rows > 0)
            *checksum = checksum_add(*checksum, skv_sparse_ids(tensor), rows * sizeof(int64_t));
        if (elements > 0)
            *checksum = checksum_add(*checksum, skv_tensor_data(tensor), elements * sizeof(float));
    }
    return SKV_OK;
}
