/* A graph's training with all at once: micro-batches, compression, the mean, a norm limit, skipped
 * steps, momentum and a checkpoint, on a sliced dense key and a table. The answer comes from plain
 * loops that play all ranks. */
#include "tests/graph/nodes.h"

#include <math.h>
#include <stdio.h>

enum {
    DENSE = 5,
    ROWS = 7, /* of one element */
    WEIGHTS = DENSE + ROWS,
    IDS_IN_BATCH = 2,
    STEPS = 10,
    SAVED_STEPS = 4,
    BAD_DENSE_STEP = 2,
    BAD_ROW_STEP = 6
};

static const double rate = 0.3;
static const double momentum = 0.5;
static const double max_norm = 2;
static const double two_bit_threshold = 0.75;

/* ---- The problem. The dense key's weights are numbered first, and then the rows. ---- */

static int batches_in_step(int rank)
{
    return 2 + rank % 2;
}

static int row_in_batch(int rank, int batch, int place)
{
    return (2 * rank + batch + 3 * place) % ROWS;
}

static float gradient_of(int rank, int batch, int weight, float value)
{
    const int step = batch / batches_in_step(rank);
    const bool is_bad = weight < DENSE ? step == BAD_DENSE_STEP : step == BAD_ROW_STEP;
    if (is_bad && rank == job_size() - 1 && batch % batches_in_step(rank) == 0)
        return weight < DENSE ? INFINITY : NAN;
    const float scale = step % 2 ? 0.1F : 1;
    return scale * (value - (float)((3 * rank + 5 * batch + 7 * weight) % 11) / 5);
}

/* ---- The answer ---- */

struct reference {
    skv_compression_kind kind;
    double weights[WEIGHTS];
    double velocities[WEIGHTS];
    double residuals[MAX_RANKS][DENSE];
    double norms[STEPS];
};

static double on_wire(skv_compression_kind kind, double number)
{
    if (kind != SKV_COMPRESS_BFLOAT16 && kind != SKV_COMPRESS_FLOAT16)
        return number;
    uint16_t bits;
    const struct array half = {&bits, kind == SKV_COMPRESS_FLOAT16 ? SKV_FLOAT16 : SKV_BFLOAT16, 1};
    set_real(half, 0, number);
    return get_real(half, 0);
}

static double as_pushed(struct reference *reference, int rank, int weight, double sum)
{
    const skv_compression_kind kind = reference->kind;
    if (kind < SKV_COMPRESS_2BIT || weight >= DENSE || !isfinite(sum))
        return on_wire(kind, sum);
    double *residual = &reference->residuals[rank][weight];
    *residual += sum;
    double sent = *residual > 0 ? 1 : -1;
    if (kind == SKV_COMPRESS_2BIT)
        sent *= fabs(*residual) >= two_bit_threshold ? two_bit_threshold : 0;
    *residual -= sent;
    return sent;
}

static bool is_used(int rank, int batch, int weight)
{
    bool used = weight < DENSE;
    for (int place = 0; place < IDS_IN_BATCH; place++)
        used |= weight == DENSE + row_in_batch(rank, batch, place);
    return used;
}

static double mean_gradient(struct reference *reference, int step, int weight, bool *is_listed)
{
    const float value = (float)on_wire(reference->kind, reference->weights[weight]);
    double total = 0;
    for (int rank = 0; rank < job_size(); rank++) {
        float sum = 0;
        const int count = batches_in_step(rank);
        for (int batch = step * count; batch < (step + 1) * count; batch++)
            if (is_used(rank, batch, weight)) {
                sum += gradient_of(rank, batch, weight, value);
                *is_listed = true;
            }
        total += as_pushed(reference, rank, weight, sum);
    }
    return total / job_size();
}

static void take_reference_step(struct reference *reference, int step)
{
    double gradients[WEIGHTS];
    bool is_listed[WEIGHTS] = {false};
    double norm = 0;
    for (int i = 0; i < WEIGHTS; i++) {
        gradients[i] = mean_gradient(reference, step, i, &is_listed[i]);
        norm = hypot(norm, gradients[i]);
    }
    reference->norms[step] = norm;
    for (int i = 0; i < WEIGHTS && isfinite(norm); i++)
        if (is_listed[i]) {
            reference->velocities[i] *= momentum;
            reference->velocities[i] += gradients[i] * fmin(1, max_norm / norm);
            reference->weights[i] -= rate * reference->velocities[i];
        }
}

/* ---- The graph ---- */

struct trainer {
    skv_runtime *runtime;
    skv_store *store;
    skv_graph *graph;
    skv_tensor *row_gradient;
    int batches_run;
    int batch_offset; /* from the graph's numbers to the problem's */
    int64_t ids[IDS_IN_BATCH];
};

static const skv_key dense_key = {"dense", 0};
static const skv_key table_key = {"table", 0};

static skv_status give_ids(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    struct trainer *trainer = argument;
    for (int place = 0; place < IDS_IN_BATCH; place++)
        trainer->ids[place] = row_in_batch(job_rank(), trainer->batch_offset + (int)step, place);
    *ids = trainer->ids;
    *count = IDS_IN_BATCH;
    return SKV_OK;
}

static skv_status backward(void *const *data, void *argument)
{
    const struct trainer *trainer = argument;
    const int batch = trainer->batch_offset + (int)skv_graph_step();
    const float *dense = data[0];
    const float *looked_up = data[1];
    float *dense_gradient = data[2];
    for (int i = 0; i < DENSE; i++)
        dense_gradient[i] = gradient_of(job_rank(), batch, i, dense[i]);
    int64_t ids[IDS_IN_BATCH];
    float rows[IDS_IN_BATCH];
    for (int place = 0; place < IDS_IN_BATCH; place++) {
        ids[place] = row_in_batch(job_rank(), batch, place);
        rows[place] = gradient_of(job_rank(), batch, DENSE + (int)ids[place], looked_up[place]);
    }
    return skv_sparse_assign(trainer->row_gradient, IDS_IN_BATCH, ids, rows);
}

/* The store has no settings yet. */
static void start_trainer(struct trainer *trainer, skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 8);
    *trainer = (struct trainer){.runtime = runtime,
                                .store = store,
                                .graph = new_graph(store, 0),
                                .row_gradient = new_sparse(runtime, SKV_FLOAT32, SHAPE(ROWS, 1))};
    skv_tensor *dense = new_filled(runtime, DENSE, 0);
    skv_tensor *dense_gradient = new_filled(runtime, DENSE, 0);
    skv_tensor *looked_up = new_zeros(runtime, SKV_FLOAT32, SHAPE(IDS_IN_BATCH, 1));
    OK(add_node(trainer->graph, "backward", backward, trainer,
                USES(READS(dense), READS(looked_up), WRITES(dense_gradient),
                     WRITES(trainer->row_gradient))));
    OK(PARAMETER(trainer->graph, .key = dense_key, .value = dense, GRADIENTS(dense_gradient)));
    OK(PARAMETER(trainer->graph, .key = table_key, .value = looked_up,
                 GRADIENTS(trainer->row_gradient), .ids_function = give_ids,
                 .ids_argument = trainer,
                 .initial = new_sparse(runtime, SKV_FLOAT32, SHAPE(ROWS, 1))));
    OK(skv_graph_compile(trainer->graph));
}

static void give_settings(skv_store *store, skv_compression_kind kind)
{
    skv_optimizer sgd = skv_sgd(rate);
    sgd.momentum = momentum;
    const skv_gradient_options mean = {sizeof mean, .mean = 1};
    const skv_compression compression =
        skv_compression_of(kind, kind == SKV_COMPRESS_2BIT ? two_bit_threshold : 0);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_store_set_gradient_options(store, &mean));
    OK(skv_store_set_compression(store, &compression));
}

/* Queues the steps from `first` up to `end`. Waits only if they do not follow the last. */
static void train(struct trainer *trainer, int first, int end, skv_tensor *norms[STEPS])
{
    const int count = batches_in_step(job_rank());
    if (trainer->batch_offset != first * count - trainer->batches_run) {
        OK(skv_graph_wait(trainer->graph));
        trainer->batch_offset = first * count - trainer->batches_run;
    }
    for (int step = first; step < end; step++) {
        norms[step] = VECTOR_OF(trainer->runtime, SKV_FLOAT64, 0);
        const skv_commit_options options = {sizeof options, .max_norm = max_norm,
                                            .skip_if_not_finite = 1, .norm = norms[step]};
        OK(skv_step_begin(trainer->store));
        for (int batch = 1; batch < count; batch++)
            OK(skv_graph_accumulate(trainer->graph));
        OK(skv_graph_run(trainer->graph));
        OK(skv_step_commit(trainer->store, &options));
        trainer->batches_run += count;
    }
}

static double element_of(skv_tensor *tensor, int index)
{
    OK(skv_wait_read(tensor));
    return get_real(array_of(tensor), (size_t)index);
}

struct outcome {
    double weights[WEIGHTS];
    double norms[STEPS];
};

static struct outcome finish(struct trainer *trainer, skv_tensor *norms[STEPS])
{
    struct outcome outcome = {0};
    train(trainer, SAVED_STEPS, STEPS, norms);
    OK(skv_graph_wait(trainer->graph));
    OK(skv_store_set_compression(trainer->store, NULL)); /* for the weights as they are kept */
    skv_tensor *dense = pulled(trainer->runtime, trainer->store, dense_key);
    skv_tensor *table = pulled(trainer->runtime, trainer->store, table_key);
    for (int i = 0; i < WEIGHTS; i++)
        outcome.weights[i] = i < DENSE ? element_of(dense, i) : element_of(table, i - DENSE);
    for (int step = 0; step < STEPS; step++)
        outcome.norms[step] = element_of(norms[step], 0);
    return outcome;
}

static void check_near(const char *what, const double *actual, const double *expected, int count,
                       double tolerance)
{
    for (int i = 0; i < count; i++)
        if (isfinite(expected[i]) ? !(fabs(actual[i] - expected[i]) <= tolerance)
                                  : isfinite(actual[i]))
            FAIL("%s %d is %.9g, not %.9g", what, i, actual[i], expected[i]);
}

static void check_outcome(struct outcome outcome, const double *weights, const double *norms,
                          double tolerance)
{
    check_near("norm", outcome.norms, norms, STEPS, tolerance);
    check_near("weight", outcome.weights, weights, WEIGHTS, tolerance);
}

static void check_course(skv_runtime *runtime, skv_compression_kind kind)
{
    struct reference reference = {.kind = kind};
    int clipped = 0;
    int skipped = 0;
    for (int step = 0; step < STEPS; step++) {
        take_reference_step(&reference, step);
        skipped += !isfinite(reference.norms[step]);
        clipped += isfinite(reference.norms[step]) && reference.norms[step] > max_norm;
    }
    EQUAL(skipped, 2);
    CHECK(clipped > 0 && (clipped < STEPS - skipped || kind == SKV_COMPRESS_1BIT));

    char path[NOTE_BYTES];
    snprintf(path, sizeof path, "%s/checkpoint", job_folder());
    skv_tensor *norms[STEPS];
    struct trainer trainer;
    start_trainer(&trainer, runtime);
    give_settings(trainer.store, kind);
    train(&trainer, 0, SAVED_STEPS, norms);
    OK(skv_save(trainer.store, path, NULL));
    const struct outcome unbroken = finish(&trainer, norms);
    check_outcome(unbroken, reference.weights, reference.norms, 1e-5);

    /* The same graph goes back, and then a new one on a new store takes over. */
    for (int restart = 0; restart < 2; restart++) {
        if (restart)
            start_trainer(&trainer, runtime);
        OK(skv_load(trainer.store, path, NULL));
        check_outcome(finish(&trainer, norms), unbroken.weights, unbroken.norms, 0);
        OK(skv_store_destroy(trainer.store));
    }
}

static void a_course_of_training_has_the_plain_answer(skv_runtime *runtime)
{
    for (skv_compression_kind kind = 0; kind <= SKV_COMPRESS_1BIT; kind++) {
        const skv_schedule schedule = (skv_schedule)(1 + (int)kind % SKV_SCHEDULE_SERIAL);
        set_context("compression %d, schedule %d", (int)kind, (int)schedule);
        OK(skv_runtime_set_schedule(runtime, schedule));
        check_course(runtime, kind);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(a_course_of_training_has_the_plain_answer, ALONE | RANKS(3)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
