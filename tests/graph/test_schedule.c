/* Derived priorities, overlap between steps, and the bound on it. */
#include "tests/graph/nodes.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Long enough for what must not happen to show itself; no test fails because it is too short. */
#define PAUSE_SECONDS 0.05

static const skv_key key = {"weight", 0};

static void await_count(const atomic_int *count, int at_least)
{
    while (*count < at_least)
        sleep_seconds(0.001);
}

static skv_status pass_gate(void *const *data, void *is_open)
{
    (void)data;
    await_count(is_open, 1);
    return SKV_OK;
}

/* ---- Priorities ---- */

enum {
    LAYERS = 4
};

static int key_priority(const skv_graph *graph, int number)
{
    int priority = 1;
    OK(skv_graph_key_priority(graph, skv_key_int(number), &priority));
    return priority;
}

static int node_priority(const skv_graph *graph, const char *name)
{
    int priority = 1;
    OK(skv_graph_priority(graph, name, &priority));
    return priority;
}

/* With one worker: the names of the nodes that have run, and "u" with the key for each update. */
static char journal[256];

static void record(const char *name)
{
    size_t length = strlen(journal);
    snprintf(journal + length, sizeof journal - length, "%s ", name);
}

static skv_status record_node(void *const *data, void *name)
{
    (void)data;
    record(name);
    return SKV_OK;
}

static skv_status record_update(const skv_update *update, void *user)
{
    (void)user;
    record((char[]){'u', (char)('0' + update->key.number), '\0'});
    return SKV_OK;
}

static void add_recorded(skv_graph *graph, char kind, int layer, size_t count, const skv_use *uses)
{
    char name[] = {kind, (char)('0' + layer), '\0'};
    const skv_task node = {sizeof node, name, record_node, name, sizeof name, uses, count, 0, NULL};
    OK(skv_graph_add_node(graph, &node));
}

/* f is a layer's forward pass, w its weight's gradient, x its input's, and m a metric. */
static skv_graph *new_layers(skv_runtime *runtime, skv_store *store)
{
    skv_graph *graph = new_graph(store, 0);
    skv_tensor *outputs[LAYERS + 1];
    for (int k = 0; k <= LAYERS; k++)
        outputs[k] = VECTOR(runtime, 0);
    OK(skv_graph_add_input(graph, outputs[0], NULL));
    skv_tensor *delta = outputs[LAYERS];
    add_recorded(graph, 'm', 0, USES(READS(delta)));
    for (int k = LAYERS - 1; k >= 0; k--) {
        skv_tensor *weight = VECTOR(runtime, 0);
        skv_tensor *gradient = VECTOR(runtime, 0);
        skv_tensor *next_delta = VECTOR(runtime, 0);
        OK(PARAMETER(graph, .key = skv_key_int(k), .value = weight, GRADIENTS(gradient)));
        if (k > 0)
            add_recorded(graph, 'x', k, USES(READS(delta), READS(weight), WRITES(next_delta)));
        add_recorded(graph, 'w', k, USES(READS(delta), READS(outputs[k]), WRITES(gradient)));
        add_recorded(graph, 'f', k, USES(READS(outputs[k]), READS(weight), WRITES(outputs[k + 1])));
        delta = next_delta;
    }
    OK(skv_graph_compile(graph));
    OK(skv_graph_wait(graph));
    return graph;
}

static void check_step(skv_runtime *runtime, skv_graph *graph, const char *expected)
{
    struct gate gate = {0};
    journal[0] = '\0';
    close_gate(&gate, runtime, NULL, SKV_READ);
    run_steps(graph, 1);
    open_gate(&gate);
    OK(skv_wait_all(runtime));
    if (strcmp(journal, expected) != 0)
        FAIL("the order was: %s", journal);
}

static void a_chain_is_scheduled_as_by_hand(void)
{
    skv_runtime *runtime = start_runtime(1);
    skv_store *store = open_store(runtime, "local", 0);
    OK(skv_store_set_updater(store, record_update, NULL));
    skv_graph *graph = new_layers(runtime, store);
    for (int k = 0; k < LAYERS; k++)
        EQUAL(key_priority(graph, k), -k);
    check_step(runtime, graph, "f0 f1 f2 f3 w3 x3 u3 w2 x2 u2 w1 x1 u1 w0 u0 m0 ");

    OK(skv_graph_set_priority(graph, "m0", 5));
    OK(skv_graph_set_key_priority(graph, skv_key_int(2), -100));
    EQUAL(node_priority(graph, "m0"), 5);
    check_step(runtime, graph, "f0 f1 f2 f3 m0 w3 x3 u3 w2 x2 w1 x1 u1 w0 u0 u2 ");
    FAILS(SKV_ERR_NOT_FOUND, skv_graph_set_priority(graph, "m1", 0));
    FAILS(SKV_ERR_NOT_FOUND, skv_graph_set_key_priority(graph, key, 0));

    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_SERIAL));
    journal[0] = '\0';
    run_steps(graph, 1);
    OK(skv_runtime_destroy(runtime));
    CHECK(strspn(strchr(journal, 'u'), "u0123 ") == strlen("u0 ") * LAYERS);
}

static void the_longest_branch_goes_first(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 0);
    enum {
        UNUSED,
        SHORT,
        LONG,
        TIED,
        HEAD,
        KEYS
    };
    skv_tensor *w[KEYS];
    skv_tensor *h[KEYS];
    for (int k = 0; k < KEYS; k++) {
        w[k] = VECTOR(runtime, 0);
        h[k] = VECTOR(runtime, 0);
        OK(PARAMETER(graph, .key = skv_key_int(k), .value = w[k]));
    }
    add_sum(graph, "head", 0, USES(READS(h[0]), READS(h[3]), READS(w[HEAD]), READS(w[TIED])));
    add_sum(graph, "short", 0, USES(READS(w[SHORT]), WRITES(h[0])));
    add_sum(graph, "long 1", 0, USES(READS(w[LONG]), WRITES(h[1])));
    add_sum(graph, "long 2", 0, USES(READS(h[1]), READS(w[TIED]), WRITES(h[2])));
    add_sum(graph, "long 3", 0, USES(READS(h[2]), WRITES(h[3])));
    OK(skv_graph_compile(graph));
    static const int by_urgency[] = {LONG, TIED, SHORT, HEAD, UNUSED};
    for (int i = 0; i < KEYS; i++)
        EQUAL(key_priority(graph, by_urgency[i]), -i);
    CHECK(node_priority(graph, "long 1") > node_priority(graph, "short"));
    CHECK(node_priority(graph, "long 1") < key_priority(graph, UNUSED));
}

/* ---- Overlap ---- */

static skv_status gated_update(const skv_update *update, void *is_open)
{
    await_count(is_open, 1);
    return add_gradient(update, NULL);
}

static void a_step_starts_while_the_last_is_being_updated(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_graph *graph = new_graph(store, 0);
    atomic_int runs[2] = {0};
    for (int k = 0; k < 2; k++) {
        skv_tensor *weight = VECTOR(runtime, 0);
        skv_tensor *gradient = VECTOR(runtime, 0);
        OK(add_node(graph, k ? "slow" : "quick", count_call, &runs[k],
                    USES(READS(weight), WRITES(gradient))));
        OK(PARAMETER(graph, .key = skv_key_int(k), .value = weight, GRADIENTS(gradient)));
    }
    OK(skv_graph_compile(graph));
    atomic_int is_open = 0;
    OK(skv_key_set_updater(store, skv_key_int(1), gated_update, &is_open));
    run_steps(graph, 3);
    await_count(&runs[0], 3);
    EQUAL(runs[1], 1);
    is_open = 1;
    OK(skv_graph_wait(graph));
    EQUAL(runs[1], 3);
}

static void a_push_does_not_wait_for_the_readers_of_its_value(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    add_gradients_in(store);
    skv_graph *graph = new_graph(store, 0);
    skv_tensor *value = VECTOR(runtime, 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    atomic_int is_open = job_rank() == 1;
    add_sum(graph, "gradient", 1, USES(WRITES(gradient)));
    OK(add_node(graph, "reader", pass_gate, &is_open, USES(READS(value))));
    OK(PARAMETER(graph, .key = key, .value = value, GRADIENTS(gradient)));
    OK(skv_graph_compile(graph));
    run_steps(graph, 1);
    if (job_rank() == 1)
        HOLDS(value, 2);
    meet_other_ranks();
    if (job_rank() == 0)
        EQUAL(*(float *)skv_tensor_data(value), 0);
    is_open = 1;
    HOLDS(value, 2);
    OK(skv_graph_wait(graph));
}

/* ---- The bound ---- */

enum {
    IN_FLIGHT = 3,
    STEPS = 10
};

struct runner {
    skv_graph *graph;
    pthread_t thread;
    atomic_int runs;
};

static void *run_all_steps(void *argument)
{
    struct runner *runner = argument;
    for (; runner->runs < STEPS; runner->runs++)
        run_steps(runner->graph, 1);
    OK(skv_graph_wait(runner->graph));
    return NULL;
}

static void check_blocks_after(struct runner *runner, int runs)
{
    EQUAL(pthread_create(&runner->thread, NULL, run_all_steps, runner), 0);
    await_count(&runner->runs, runs);
    sleep_seconds(PAUSE_SECONDS);
    EQUAL(runner->runs, runs);
}

static skv_status count_own_steps(void *const *data, void *argument)
{
    (void)data;
    int64_t *steps = argument;
    EQUAL(skv_graph_step(), *steps);
    sleep_seconds(0.001);
    ++*steps;
    return SKV_OK;
}

static void pending_nodes_are_bounded_and_keep_their_order(skv_runtime *runtime)
{
    struct runner runner = {.graph = new_graph(open_store(runtime, "local", 0), IN_FLIGHT)};
    atomic_int is_open = 0;
    int64_t steps = 0;
    const skv_task counter = {sizeof counter, "counter", count_own_steps, &steps,
                              .argument_size = sizeof steps};
    OK(add_node(runner.graph, "gate", pass_gate, &is_open, NO_USES));
    OK(skv_graph_add_node(runner.graph, &counter));
    OK(skv_graph_compile(runner.graph));
    check_blocks_after(&runner, IN_FLIGHT);
    is_open = 1;
    pthread_join(runner.thread, NULL);
    EQUAL(steps, 0);
    EQUAL(skv_graph_step(), -1);
}

/* No node reads the value, so only the graph can hold rank 0 back. */
static void pending_pushes_are_bounded(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    add_gradients_in(store);
    struct runner runner = {.graph = new_graph(store, 1)};
    skv_tensor *value = VECTOR(runtime, 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    add_sum(runner.graph, "gradient", 1, USES(WRITES(gradient)));
    OK(PARAMETER(runner.graph, .key = key, .value = value, GRADIENTS(gradient)));
    OK(skv_graph_compile(runner.graph));
    if (job_rank() == 0)
        check_blocks_after(&runner, 2);
    meet_other_ranks();
    if (job_rank() == 0)
        pthread_join(runner.thread, NULL);
    else
        run_all_steps(&runner);
    HOLDS(value, 2 * STEPS);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(a_chain_is_scheduled_as_by_hand, ALONE),
        RUNTIME_TEST(the_longest_branch_goes_first, ALONE),
        RUNTIME_TEST(a_step_starts_while_the_last_is_being_updated, ALONE),
        RUNTIME_TEST(a_push_does_not_wait_for_the_readers_of_its_value, RANKS(2)),
        RUNTIME_TEST(pending_nodes_are_bounded_and_keep_their_order, ALONE),
        RUNTIME_TEST(pending_pushes_are_bounded, RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
