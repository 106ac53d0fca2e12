/* Graphs with micro-batches, clipping, compression and checkpoints. */
#include "tests/graph/nodes.h"
#include "tests/trace/recorded.h"

#include <math.h>

enum {
    IN_FLIGHT = 2
};

static const skv_key key = {"weight", 0};

static void accumulate_steps(skv_graph *graph, int steps)
{
    for (int i = 0; i < steps; i++)
        OK(skv_graph_accumulate(graph));
}

static void micro_batches_travel_with_the_next_run(skv_runtime *runtime)
{
    const int n = job_size();
    INVALID(skv_graph_accumulate(NULL));
    for (skv_schedule schedule = 1; schedule <= SKV_SCHEDULE_SERIAL; schedule++) {
        set_context("schedule %d", (int)schedule);
        OK(skv_runtime_set_schedule(runtime, schedule));
        skv_store *store = open_store(runtime, "dist_sync", 0);
        add_gradients_in(store);
        struct tally tally = training_tally(runtime, store, key);
        const int per_round = 5 * n * (n + 1) / 2 + n;
        for (int round = 0; round < 4; round++) {
            accumulate_steps(tally.graph, 5 * (job_rank() + 1));
            run_steps(tally.graph, 1);
        }
        accumulate_steps(tally.graph, 2);
        HOLDS(tally.seen, 4 * per_round);

        OK(skv_push(store, key, SKV_NO_GRADIENT, 0));
        SEES(tally, 4 * per_round + 2 * n);
        OK(skv_store_destroy(store));
    }
}

static skv_status fail_in_step_one(void *const *data, void *argument)
{
    (void)argument;
    *(float *)data[0] = 1;
    bool fails = skv_graph_step() == 1 && job_rank() == job_size() - 1;
    return fails ? skv_fail(SKV_ERR_TASK, FAILURE_TEXT) : SKV_OK;
}

/* Rank 0 has no micro-batches, and the failing rank more than fit in flight. */
static void a_failed_micro_batch_stops_all_ranks_after_one_run(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    struct tally tally = {new_graph(store, IN_FLIGHT), VECTOR(runtime, 0), VECTOR(runtime, 0)};
    skv_tensor *gradient = VECTOR(runtime, 0);
    add_gradients_in(store);
    add_sum(tally.graph, "observe", 0, USES(READS(tally.value), WRITES(tally.seen)));
    OK(add_node(tally.graph, "backward", fail_in_step_one, NULL, USES(WRITES(gradient))));
    OK(PARAMETER(tally.graph, .key = key, .value = tally.value, GRADIENTS(gradient)));
    OK(skv_graph_compile(tally.graph));
    for (int round = 0; round < IN_FLIGHT + 1; round++) {
        accumulate_steps(tally.graph, 7 * job_rank());
        run_steps(tally.graph, 1);
    }
    FAILS(SKV_ERR_TASK, (job_rank() ? skv_graph_accumulate : skv_graph_run)(tally.graph));
    ERROR_MENTIONS(FAILURE_TEXT);
    OK(skv_wait_all(runtime));

    accumulate_steps(tally.graph, 1);
    OK(skv_graph_clear_failure(tally.graph));
    SEES(tally, 0);
    SEES(tally, job_size());
    OK(skv_store_destroy(store));
}

static void a_step_in_a_trace_ends_with_a_run(skv_runtime *runtime)
{
    struct tally tally = training_tally(runtime, open_store(runtime, "local", 0), key);
    OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
    for (int round = 0; round < 2; round++) {
        accumulate_steps(tally.graph, 3);
        run_steps(tally.graph, 1);
    }
    OK(skv_graph_wait(tally.graph));
    OK(skv_trace_stop(runtime));
    load_trace("trace");
    EQUAL(count_events(0, "graph"), 2);
    EQUAL(count_events(0, "skv_accumulate weight"), 6);
}

/* Two parameters of one element, whose gradients are the inputs `slopes`. */
struct pair {
    skv_graph *graph;
    skv_tensor *values[2];
    skv_tensor *slopes[2];
    skv_tensor *seen; /* the first value, as the last step has used it */
};

static struct pair new_pair(skv_runtime *runtime, skv_store *store, double first, double second)
{
    struct pair pair = {new_graph(store, IN_FLIGHT),
                        {VECTOR(runtime, 0), VECTOR(runtime, 0)},
                        {VECTOR(runtime, first), VECTOR(runtime, second)},
                        VECTOR(runtime, 0)};
    add_sum(pair.graph, "observe", 0, USES(READS(pair.values[0]), WRITES(pair.seen)));
    for (int i = 0; i < 2; i++) {
        skv_tensor *gradient = VECTOR(runtime, 0);
        OK(skv_graph_add_input(pair.graph, pair.slopes[i], NULL));
        add_sum(pair.graph, i ? "second" : "first", 0,
                USES(READS(pair.slopes[i]), WRITES(gradient)));
        OK(PARAMETER(pair.graph, .key = skv_key_int(i), .value = pair.values[i],
                     GRADIENTS(gradient)));
    }
    OK(skv_graph_compile(pair.graph));
    return pair;
}

static skv_store *open_with_sgd(skv_runtime *runtime, double momentum)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = momentum;
    sgd.gradient_scale = 1.0 / job_size();
    OK(skv_store_set_optimizer(store, &sgd));
    return store;
}

static void a_commit_clips_or_skips_a_graphs_step(skv_runtime *runtime)
{
    enum {
        STEPS = 6,
        SKIPPED = 2
    };
    for (skv_schedule schedule = 1; schedule <= SKV_SCHEDULE_SERIAL; schedule++) {
        set_context("schedule %d", (int)schedule);
        OK(skv_runtime_set_schedule(runtime, schedule));
        skv_store *store = open_with_sgd(runtime, 0);
        struct pair pair = new_pair(runtime, store, 1.5, 2);
        skv_tensor *norms[STEPS];
        for (int step = 0; step < STEPS; step++) {
            norms[step] = VECTOR(runtime, 0);
            submit_fill(runtime, pair.slopes[1], step == SKIPPED && job_rank() == 0 ? INFINITY : 2);
            OK(skv_step_begin(store));
            accumulate_steps(pair.graph, 1);
            run_steps(pair.graph, 1);
            OK(skv_step_commit(store, &(skv_commit_options){sizeof(skv_commit_options),
                                                            .max_norm = 1, .skip_if_not_finite = 1,
                                                            .norm = norms[step]}));
        }
        HOLDS_ABOUT(pair.seen, -0.6 * (STEPS - 2));
        HOLDS_ABOUT(pair.values[0], -0.6 * (STEPS - 1));
        HOLDS_ABOUT(pair.values[1], -0.8 * (STEPS - 1));
        for (int step = 0; step < STEPS; step++)
            HOLDS(norms[step], step == SKIPPED ? INFINITY : 5);
        OK(skv_store_destroy(store));
    }
}

static void compression_acts_on_a_graphs_whole_sum(skv_runtime *runtime)
{
    skv_store *store = open_with_sgd(runtime, 0);
    struct pair pair = new_pair(runtime, store, 0.25, 1 + 0x1p-10);
    const skv_compression two_bits = skv_compression_of(SKV_COMPRESS_2BIT, 1);
    const skv_compression bfloat16 = skv_compression_of(SKV_COMPRESS_BFLOAT16, 0);
    OK(skv_store_set_compression(store, &two_bits));
    OK(skv_key_set_compression(store, skv_key_int(1), &bfloat16));
    /* The first key's residual goes 0.75, 0.5, 0.25, 0, 0.75. */
    const double first[] = {0, -1, -2, -3, -3};
    for (int round = 0; round < (int)COUNT(first); round++) {
        accumulate_steps(pair.graph, 2);
        run_steps(pair.graph, 1);
        HOLDS(pair.values[0], first[round]);
        HOLDS(pair.values[1], -3 * (round + 1));
    }
    OK(skv_store_destroy(store));
}

static void a_run_after_a_load_has_the_saved_state(skv_runtime *runtime)
{
    skv_store *store = open_with_sgd(runtime, 0.5);
    struct pair pair = new_pair(runtime, store, 1, 1);
    run_steps(pair.graph, 2);
    OK(skv_save(store, in_job_folder("checkpoint"), NULL));
    run_steps(pair.graph, 3);
    OK(skv_load(store, in_job_folder("checkpoint"), NULL));
    SEES(pair, -2.5);
    SEES(pair, -4.25);

    /* A graph that is compiled on the keys that a load has created. */
    skv_store *empty = open_store(runtime, "dist_sync", 0);
    OK(skv_load(empty, in_job_folder("checkpoint"), NULL));
    pair = new_pair(runtime, empty, 1, 1);
    SEES(pair, -2.5);
    SEES(pair, -4.25);

    accumulate_steps(pair.graph, 1);
    FAILS(SKV_ERR_STATE, skv_save(empty, in_job_folder("checkpoint"), NULL));
    OK(skv_store_destroy(store));
    OK(skv_store_destroy(empty));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(micro_batches_travel_with_the_next_run, ALONE | RANKS(2)),
        RUNTIME_TEST(a_failed_micro_batch_stops_all_ranks_after_one_run, RANKS(2)),
        RUNTIME_TEST(a_step_in_a_trace_ends_with_a_run, ALONE),
        RUNTIME_TEST(a_commit_clips_or_skips_a_graphs_step, ALONE | RANKS(2)),
        RUNTIME_TEST(compression_acts_on_a_graphs_whole_sum, RANKS(2)),
        RUNTIME_TEST(a_run_after_a_load_has_the_saved_state, ALONE | RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
