/* The trainer removes repeated ids itself, once, and so pulls and pushes each row once. A dense
 * look-up and a gradient with repeats would be shorter to write, but move twice the memory and make
 * the library find the repeats twice. */
#include "tools/embedding.h"

#include "examples/common/try.h"

#include <string.h>

#define LEARNING_RATE 0.01

enum {
    TABLE_SEED = 1,
    VECTOR_WIDTH = 16
};

static skv_status allocate(skv_runtime *runtime, struct embedding *embedding)
{
    const struct embedding_sizes sizes = embedding->sizes;
    const int64_t table_shape[] = {sizes.rows, sizes.width};
    const int64_t sums_shape[] = {sizes.examples, sizes.width};
    TRY(skv_sparse_create(runtime, SKV_FLOAT32, 2, table_shape, &embedding->weights));
    TRY(skv_sparse_create(runtime, SKV_FLOAT32, 2, table_shape, &embedding->gradient));
    TRY(skv_tensor_create(runtime, SKV_FLOAT32, 2, sums_shape, &embedding->sums));
    return batch_index_create((size_t)sizes.examples, (size_t)sizes.ids_per_example,
                              &embedding->index);
}

skv_status embedding_create(const struct job *job, skv_store *store, skv_key key,
                            struct embedding_sizes sizes, struct embedding *embedding)
{
    const skv_key_options options = {
        .size = sizeof options, .initializer = SKV_INIT_NORMAL, .seed = TABLE_SEED, .scale = 1};
    skv_optimizer adagrad = skv_adagrad(LEARNING_RATE);
    adagrad.gradient_scale = 1.0 / skv_store_size(store);

    *embedding = (struct embedding){.sizes = sizes, .store = store, .key = key};
    TRY(job_agree(job, allocate(job->runtime, embedding)));
    TRY(skv_init(store, key, embedding->weights, &options));
    return skv_key_set_optimizer(store, key, &adagrad);
}

void embedding_free(struct embedding *embedding)
{
    batch_index_free(&embedding->index);
}

/* The inner loop has a fixed length so that compilers vectorise it at -O2. */
static inline void add_row(float *restrict sum, const float *restrict row, size_t width)
{
    for (; width >= VECTOR_WIDTH; width -= VECTOR_WIDTH, sum += VECTOR_WIDTH, row += VECTOR_WIDTH) {
#pragma GCC unroll 4
        for (size_t i = 0; i < VECTOR_WIDTH; i++)
            sum[i] += row[i];
    }
    for (size_t i = 0; i < width; i++)
        sum[i] += row[i];
}

/* Leaves the gradient as zeros on the batch's rows, and pulls by its ids. */
static skv_status pull_rows(struct embedding *embedding)
{
    const struct batch_index *index = &embedding->index;
    skv_tensor *gradient = embedding->gradient;
    TRY(skv_wait_write(gradient));
    TRY(skv_sparse_resize(gradient, 0));
    TRY(skv_sparse_resize(gradient, (int64_t)index->distinct_count));
    memcpy(skv_sparse_ids(gradient), index->distinct_ids, index->distinct_count * sizeof(int64_t));
    TRY(skv_row_sparse_pull(embedding->store, embedding->key, embedding->weights, gradient, 0));
    return skv_wait_read(embedding->weights);
}

skv_status embedding_forward(struct embedding *embedding, const int64_t *ids, double *loss)
{
    const struct batch_index *index = &embedding->index;
    const size_t width = (size_t)embedding->sizes.width;
    batch_index_build(&embedding->index, ids);
    TRY(pull_rows(embedding));

    const float *weights = skv_tensor_data(embedding->weights);
    float *sums = skv_tensor_data(embedding->sums);
    memset(sums, 0, index->examples * width * sizeof *sums);
    for (size_t i = 0; i < index->use_count; i++)
        add_row(sums + example_of_use(index->uses[i]) * width,
                weights + row_of_use(index->uses[i]) * width, width);

    double squares = 0;
    for (size_t i = 0; i < index->examples * width; i++)
        squares += (double)sums[i] * sums[i];
    *loss = squares / (double)index->examples;
    return SKV_OK;
}

skv_status embedding_backward(struct embedding *embedding)
{
    const struct batch_index *index = &embedding->index;
    const size_t width = (size_t)embedding->sizes.width;
    const float slope = 2.0F / (float)index->examples;
    float *deltas = skv_tensor_data(embedding->sums);
    for (size_t i = 0; i < index->examples * width; i++)
        deltas[i] *= slope;

    TRY(skv_wait_write(embedding->gradient));
    float *gradient = skv_tensor_data(embedding->gradient);
    for (size_t i = 0; i < index->use_count; i++)
        add_row(gradient + row_of_use(index->uses[i]) * width,
                deltas + example_of_use(index->uses[i]) * width, width);
    return skv_push(embedding->store, embedding->key, embedding->gradient, 0);
}
