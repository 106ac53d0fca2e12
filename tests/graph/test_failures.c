/* A failure inside a step is reported once, by name, and training can go on. */
#include "tests/graph/nodes.h"

#include <string.h>

enum {
    IN_FLIGHT = 2,
    BAD_STEP = 3
};

static const skv_key key = {"weight", 0};

static skv_status fail_once(void *const *data, void *argument)
{
    (void)argument;
    *(float *)data[0] = 1;
    bool fails = skv_graph_step() == BAD_STEP && job_rank() == job_size() - 1;
    return fails ? skv_fail(SKV_ERR_TASK, FAILURE_TEXT) : SKV_OK;
}

static struct tally doomed_tally(skv_runtime *runtime, skv_store *store)
{
    struct tally tally = {new_graph(store, IN_FLIGHT), VECTOR(runtime, 0), VECTOR(runtime, 0)};
    skv_tensor *gradient = VECTOR(runtime, 0);
    add_gradients_in(store);
    add_sum(tally.graph, "observe", 0, USES(READS(tally.value), WRITES(tally.seen)));
    OK(add_node(tally.graph, "backward", fail_once, NULL, USES(WRITES(gradient))));
    OK(PARAMETER(tally.graph, .key = key, .value = tally.value, GRADIENTS(gradient)));
    OK(skv_graph_compile(tally.graph));
    return tally;
}

static void all_ranks_stop_at_one_run_and_recover(skv_runtime *runtime)
{
    for (skv_schedule schedule = 1; schedule <= SKV_SCHEDULE_SERIAL; schedule++) {
        set_context("schedule %d", (int)schedule);
        OK(skv_runtime_set_schedule(runtime, schedule));
        skv_store *store = open_store(runtime, "dist_sync", 0);
        struct tally tally = doomed_tally(runtime, store);
        run_steps(tally.graph, BAD_STEP + IN_FLIGHT + 1);
        FAILS(SKV_ERR_TASK, skv_graph_run(tally.graph));
        CHECK(strstr(skv_last_error(), "task \"backward\" failed on rank") == skv_last_error());
        ERROR_MENTIONS(FAILURE_TEXT);
        OK(skv_graph_wait(tally.graph));
        OK(skv_wait_all(runtime));

        OK(skv_graph_clear_failure(tally.graph));
        SEES(tally, BAD_STEP * job_size());
        SEES(tally, (BAD_STEP + 1) * job_size());
        OK(skv_store_destroy(store));
    }
}

static void whichever_wait_comes_first_reports(skv_runtime *runtime)
{
    for (int first = 0; first < 4; first++) {
        set_context("wait %d", first);
        skv_store *store = open_store(runtime, "local", 0);
        struct tally tally = doomed_tally(runtime, store);
        run_steps(tally.graph, BAD_STEP + 1);
        FAILS(SKV_ERR_TASK, first == 0   ? skv_graph_wait(tally.graph)
                            : first == 1 ? skv_wait_all(runtime)
                            : first == 2 ? skv_graph_destroy(tally.graph)
                                         : skv_store_destroy(store));
        ERROR_MENTIONS("\"backward\"");
        if (first < 2)
            OK(skv_graph_wait(tally.graph));
        OK(skv_wait_all(runtime));
    }
}

static void a_key_stays_marked_until_it_is_cleared(skv_runtime *runtime)
{
    struct tally tally = doomed_tally(runtime, open_store(runtime, "local", 0));
    run_steps(tally.graph, BAD_STEP + 1);
    FAILS(SKV_ERR_TASK, skv_graph_wait(tally.graph));
    run_steps(tally.graph, 1);
    FAILS(SKV_ERR_TASK, skv_graph_wait(tally.graph));
    ERROR_MENTIONS(FAILURE_TEXT);
}

/* The wait for the loss returns while the rest of its step has yet to fail. */
static void nothing_of_a_cleared_failure_comes_later(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    struct tally tally = {new_graph(store, IN_FLIGHT), VECTOR(runtime, 0), VECTOR(runtime, 0)};
    skv_tensor *loss = VECTOR(runtime, 0);
    skv_tensor *input = VECTOR(runtime, 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    add_gradients_in(store);
    add_sum(tally.graph, "observe", 0, USES(READS(tally.value), WRITES(tally.seen)));
    OK(skv_graph_add_input(tally.graph, input, NULL));
    OK(add_node(tally.graph, "forward", fail_once, NULL, USES(WRITES(loss))));
    add_sum(tally.graph, "backward", 0, USES(READS(loss), READS(input), WRITES(gradient)));
    OK(PARAMETER(tally.graph, .key = key, .value = tally.value, GRADIENTS(gradient)));
    OK(skv_graph_compile(tally.graph));
    run_steps(tally.graph, BAD_STEP);
    OK(skv_graph_wait(tally.graph));

    struct gate gate;
    close_gate(&gate, runtime, input, SKV_WRITE);
    run_steps(tally.graph, 1);
    EQUAL(skv_wait_read(loss), job_rank() == job_size() - 1 ? SKV_ERR_TASK : SKV_OK);
    open_gate(&gate);
    OK(skv_graph_clear_failure(tally.graph));
    for (int i = 0; i < IN_FLIGHT + 2; i++)
        SEES(tally, (BAD_STEP + i) * job_size());
    OK(skv_graph_wait(tally.graph));
    OK(skv_wait_all(runtime));
}

struct answer {
    skv_graph *graph;
    skv_status status;
    const int64_t *ids;
    int64_t count;
    int64_t step;
};

static skv_status give_answer(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    struct answer *answer = argument;
    FAILS(SKV_ERR_STATE, skv_graph_run(answer->graph));
    FAILS(SKV_ERR_STATE, skv_graph_destroy(answer->graph));
    answer->step = step;
    *ids = answer->ids;
    *count = answer->count;
    return answer->status == SKV_OK ? SKV_OK : skv_fail(answer->status, "the file is gone");
}

static void bad_ids_from_a_function_queue_nothing(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 0);
    skv_tensor *row = VECTOR(runtime, 0);
    struct answer answer;
    atomic_int calls = 0;
    OK(add_node(graph, "count", count_call, &calls, NO_USES));
    OK(PARAMETER(graph, .key = key, .value = row, .initial = VECTOR(runtime, 5, 6, 7),
                 .ids_function = give_answer, .ids_argument = &answer));
    OK(skv_graph_compile(graph));

    static const int64_t ids[] = {1, 3};
    const struct {
        struct answer answer;
        const char *words;
    } cases[] = {
        {{.status = SKV_ERR_SYSTEM}, "step 0: the file is gone"},
        {{.count = -1}, "a negative count"},
        {{.count = 1}, "a count but no ids"},
        {{.ids = ids, .count = 2}, "2 ids for a look-up of float32 (1)"},
        {{.ids = ids + 1, .count = 1}, "row id 3, at position 0, is outside"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        answer = cases[i].answer;
        answer.graph = graph;
        FAILS(i == 0 ? SKV_ERR_SYSTEM : SKV_ERR_INVALID, skv_graph_run(graph));
        ERROR_MENTIONS("the function for the ids of key \"weight\" failed");
        ERROR_MENTIONS(cases[i].words);
    }
    answer = (struct answer){graph, SKV_OK, ids, 1, -1};
    run_steps(graph, 1);
    OK(skv_graph_wait(graph));
    HOLDS(row, 6);
    EQUAL(answer.step, 0);
    EQUAL(calls, 1);
}

static void bad_ids_in_a_tensor_fail_their_step(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 0);
    skv_tensor *ids = new_ids(runtime, IDS(9));
    OK(skv_graph_add_input(graph, ids, NULL));
    OK(PARAMETER(graph, .key = key, .value = new_sparse(runtime, SKV_FLOAT32, SHAPE(3)),
                 .ids = ids));
    OK(skv_graph_compile(graph));
    run_steps(graph, 2);
    INVALID(skv_graph_wait(graph));
    ERROR_MENTIONS("key \"weight\"");
    ERROR_MENTIONS("row id 9");
}

static skv_status use_graph(void *const *data, void *graph)
{
    (void)data;
    FAILS(SKV_ERR_STATE, skv_graph_run(graph));
    FAILS(SKV_ERR_STATE, skv_graph_wait(graph));
    return skv_graph_destroy(graph);
}

static void a_node_cannot_wait_for_its_graph(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 0);
    OK(add_node(graph, "impatient", use_graph, graph, NO_USES));
    OK(skv_graph_compile(graph));
    run_steps(graph, 1);
    FAILS(SKV_ERR_STATE, skv_graph_wait(graph));
    ERROR_MENTIONS("\"impatient\"");
}

static void ranks_that_compile_different_shapes_are_told(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "dist_sync", 0), IN_FLIGHT);
    OK(PARAMETER(graph, .key = key, .value = new_filled(runtime, job_rank() + 1, 0)));
    OK(skv_graph_compile(graph));
    run_steps(graph, IN_FLIGHT);
    FAILS(SKV_ERR_MISMATCH, skv_graph_run(graph));
    ERROR_MENTIONS("key \"weight\"");
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(all_ranks_stop_at_one_run_and_recover, ALONE | RANKS(3)),
        RUNTIME_TEST(whichever_wait_comes_first_reports, ALONE),
        RUNTIME_TEST(a_key_stays_marked_until_it_is_cleared, ALONE),
        RUNTIME_TEST(nothing_of_a_cleared_failure_comes_later, ALONE | RANKS(2)),
        RUNTIME_TEST(bad_ids_from_a_function_queue_nothing, ALONE),
        RUNTIME_TEST(bad_ids_in_a_tensor_fail_their_step, ALONE),
        RUNTIME_TEST(a_node_cannot_wait_for_its_graph, ALONE),
        RUNTIME_TEST(ranks_that_compile_different_shapes_are_told, RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
