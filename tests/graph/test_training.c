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

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(micro_batches_travel_with_the_next_run, ALONE | RANKS(2)),
        RUNTIME_TEST(a_failed_micro_batch_stops_all_ranks_after_one_run, RANKS(2)),
        RUNTIME_TEST(a_step_in_a_trace_ends_with_a_run, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
