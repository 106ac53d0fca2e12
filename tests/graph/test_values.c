/* A step uses the current value of every parameter, and pulls it only when it has to. */
#include "tests/graph/nodes.h"

#include <stdio.h>
#include <string.h>

static const skv_key key = {"weight", 0};

/* ---- The same bits as calls made by hand ---- */

enum {
    LAYERS = 3,
    ELEMENTS = 5,
    STEPS = 6
};

/* The last layer uses the first one's weight. */
struct network {
    skv_tensor *weights[LAYERS];
    skv_tensor *gradients[LAYERS];
    skv_tensor *outputs[LAYERS + 1];
    skv_tensor *deltas[LAYERS];
};

static skv_status multiply(void *const *data, void *argument)
{
    (void)argument;
    for (int i = 0; i < ELEMENTS; i++)
        ((float *)data[2])[i] = ((float *)data[0])[i] * ((float *)data[1])[i];
    return SKV_OK;
}

static struct network new_network(skv_runtime *runtime)
{
    struct network network = {.outputs[0] = VECTOR(runtime, 0.3, -1.1, 0.7, 1.9, job_rank() + 0.1)};
    for (int k = 0; k < LAYERS; k++) {
        network.weights[k] = k == LAYERS - 1
                                 ? network.weights[0]
                                 : VECTOR(runtime, 0.9, 1.3, -0.7, k + 0.2, job_rank() + 1);
        network.gradients[k] = new_filled(runtime, ELEMENTS, 0);
        network.outputs[k + 1] = new_filled(runtime, ELEMENTS, 0);
        network.deltas[k] = new_filled(runtime, ELEMENTS, 0);
    }
    return network;
}

/* Adds a node or, without a graph, computes at once. */
static void product(skv_graph *graph, const char *kind, int k, skv_tensor *a, skv_tensor *b,
                    skv_tensor *result)
{
    char name[32];
    snprintf(name, sizeof name, "%s %d", kind, k);
    if (graph) {
        OK(add_node(graph, name, multiply, NULL, USES(READS(a), READS(b), WRITES(result))));
        return;
    }
    OK(skv_wait_read(b));
    OK(skv_wait_write(result));
    multiply((void *[]){skv_tensor_data(a), skv_tensor_data(b), skv_tensor_data(result)}, NULL);
}

static void forward_and_backward(skv_graph *graph, const struct network *net)
{
    for (int k = 0; k < LAYERS; k++)
        product(graph, "forward", k, net->outputs[k], net->weights[k], net->outputs[k + 1]);
    for (int k = LAYERS - 1; k >= 0; k--) {
        skv_tensor *delta = k == LAYERS - 1 ? net->outputs[LAYERS] : net->deltas[k + 1];
        product(graph, "delta", k, delta, net->weights[k], net->deltas[k]);
        product(graph, "gradient", k, delta, net->outputs[k], net->gradients[k]);
    }
}

static void train_by_hand(skv_store *store, const struct network *net)
{
    const skv_key tied = skv_key_int(10);
    const skv_key middle = skv_key_int(11);
    const skv_optimizer sgd = skv_sgd(0.03);
    OK(skv_broadcast(store, tied, net->weights[0], NULL, 0, 0));
    OK(skv_broadcast(store, middle, net->weights[1], NULL, 0, -1));
    OK(skv_key_set_optimizer(store, middle, &sgd));
    for (int step = 0; step < STEPS; step++) {
        forward_and_backward(NULL, net);
        const skv_entry uses[] = {{tied, net->gradients[0]}, {tied, net->gradients[2]}};
        OK(skv_pushpull(store, middle, net->gradients[1], net->weights[1], -1));
        OK(skv_pushpull_many(store, uses, 2, &(skv_entry){tied, net->weights[0]}, 1, 0));
    }
    OK(skv_store_wait(store));
}

static void the_bits_are_those_of_calls_by_hand(skv_runtime *runtime, skv_store *store)
{
    const skv_optimizer adam = skv_adam(0.01);
    const skv_optimizer sgd = skv_sgd(0.03);
    OK(skv_store_set_optimizer(store, &adam));
    struct network by_hand = new_network(runtime);
    train_by_hand(store, &by_hand);

    struct network net = new_network(runtime);
    skv_graph *graph = new_graph(store, 0);
    forward_and_backward(graph, &net);
    OK(skv_graph_add_input(graph, net.outputs[0], "input"));
    OK(PARAMETER(graph, .key = skv_key_int(0), .value = net.weights[0],
                 GRADIENTS(net.gradients[0], net.gradients[2])));
    OK(PARAMETER(graph, .key = skv_key_int(1), .value = net.weights[1], GRADIENTS(net.gradients[1]),
                 .optimizer = &sgd));
    OK(skv_graph_compile(graph));
    run_steps(graph, STEPS);
    OK(skv_graph_wait(graph));
    for (int k = 0; k < LAYERS; k++) {
        const void *bits = skv_tensor_data(net.weights[k]);
        CHECK(memcmp(bits, skv_tensor_data(by_hand.weights[k]), ELEMENTS * sizeof(float)) == 0);
        CHECK(*(const float *)bits < 0.89F);
    }
}

/* ---- Values that have changed behind a graph's back ---- */

static void evaluation_follows_training(skv_runtime *runtime, skv_store *store)
{
    const int ranks = job_size();
    add_gradients_in(store);
    struct tally training = training_tally(runtime, store, key);
    struct tally sharing = frozen_tally(runtime, store, key, training.value);
    for (int round = 1; round <= 3; round++) {
        run_steps(training.graph, 2);
        SEES(sharing, 2 * round * ranks);
        if (job_rank() == ranks - 1) {
            struct tally apart = frozen_tally(runtime, store, key, VECTOR(runtime, -5));
            SEES(apart, 2 * round * ranks);
        }
    }
    PULLS(runtime, store, key, 6 * ranks);
}

static void other_changes_are_seen(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    add_gradients_in(store);
    OK(skv_init(store, key, VECTOR(runtime, 10), NULL));
    struct tally first = training_tally(runtime, store, key);
    struct tally second = training_tally(runtime, store, key);
    SEES(first, 10);
    SEES(second, 11);
    SEES(first, 12);
    OK(skv_push(store, key, VECTOR(runtime, 100), 0));
    SEES(first, 113);
    submit_fill(runtime, first.value, -1);
    SEES(first, 114);

    const skv_key other = skv_key_str("other");
    OK(skv_init(store, other, VECTOR(runtime, 7), NULL));
    struct tally borrower = frozen_tally(runtime, store, other, first.value);
    SEES(borrower, 7);
    SEES(first, 115);

    OK(skv_delete(store, key));
    FAILS(SKV_ERR_NOT_FOUND, skv_graph_run(first.graph));
    OK(skv_init(store, key, VECTOR(runtime, 1, 2), NULL));
    INVALID(skv_graph_run(first.graph));
    OK(skv_delete(store, key));
    OK(skv_init(store, key, VECTOR(runtime, 50), NULL));
    SEES(first, 50);

    const skv_optimizer sgd = skv_sgd(1);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_pull_state(store, key, "momentum_buffer", first.value, 0));
    SEES(first, 51);
}

static void rounds_missed_after_leaving_are_seen(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    add_gradients_in(store);
    struct tally tally = training_tally(runtime, store, key);
    run_steps(tally.graph, job_rank() == 0 ? 1 : 7);
    OK(skv_leave(store));
    SEES(tally, 8);
}

static void a_current_value_does_not_travel(skv_runtime *runtime)
{
    enum {
        FLOATS = 1 << 18
    };
    skv_store *store = open_store(runtime, "dist_sync", 4096);
    skv_tensor *value = new_filled(runtime, FLOATS, job_rank() + 3);
    struct tally first = frozen_tally(runtime, store, key, value);
    struct tally second = frozen_tally(runtime, store, key, value);
    OK(skv_barrier(store));
    uint64_t before = describe_runtime(runtime).bytes_received;
    for (int step = 0; step < 3; step++) {
        SEES(first, 3);
        SEES(second, 3);
        OK(skv_barrier(store));
    }
    CHECK(describe_runtime(runtime).bytes_received - before < FLOATS / 8);
}

static void asynchronous_pushes_of_others_are_seen(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_async", 0);
    FAILS(SKV_ERR_STATE, skv_graph_run(training_tally(runtime, store, key).graph));
    ERROR_MENTIONS("has no optimizer or updater");
    add_gradients_in(store);
    struct tally training = training_tally(runtime, store, key);
    struct tally watching = frozen_tally(runtime, store, key, VECTOR(runtime, 0));
    SEES(watching, 0);
    OK(skv_barrier(store));
    for (int rank = 0; rank < 2; rank++) {
        run_steps(training.graph, job_rank() == rank ? 3 : 0);
        OK(skv_graph_wait(training.graph));
        meet_other_ranks();
        SEES(watching, 3 * (rank + 1));
        meet_other_ranks();
    }
    OK(skv_barrier(store));
    if (job_rank() == 0)
        SEES(training, 6);
}

/* ---- Rows ---- */

static skv_status give_row_two(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    static const int64_t two = 2;
    (void)step, (void)argument;
    *ids = &two;
    *count = 1;
    return SKV_OK;
}

static skv_status note_and_raise_row(void *const *data, void *argument)
{
    static const float one = 1;
    ((float *)argument)[skv_graph_step()] = *(float *)data[0];
    return skv_sparse_assign(data[1], 1, (const int64_t[]){2}, &one);
}

static void rows_are_pulled_after_the_last_update(skv_runtime *runtime, skv_store *store)
{
    add_gradients_in(store);
    skv_graph *graph = new_graph(store, STEPS);
    skv_tensor *ids = VECTOR_OF(runtime, SKV_INT32, 2);
    OK(skv_graph_add_input(graph, ids, "ids"));
    float seen[3][STEPS];
    for (int k = 0; k < 3; k++) {
        skv_tensor *row = VECTOR(runtime, -1);
        skv_tensor *gradient = new_sparse(runtime, SKV_FLOAT32, SHAPE(INT64_C(1) << 40));
        OK(add_node(graph, &"abc"[k], note_and_raise_row, seen[k],
                    USES(READS(row), WRITES(gradient))));
        OK(PARAMETER(graph, .key = skv_key_int(k), .value = row, GRADIENTS(gradient),
                     .ids = k < 2 ? ids : NULL, .ids_function = k < 2 ? NULL : give_row_two,
                     .initial = gradient));
    }
    OK(skv_graph_compile(graph));
    run_steps(graph, STEPS);
    OK(skv_graph_destroy(graph));
    for (int k = 0; k < 3; k++)
        for (int step = 0; step < STEPS; step++)
            EQUAL(seen[k][step], step * job_size());
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        STORE_TEST(the_bits_are_those_of_calls_by_hand, RANKS(3)),
        STORE_TEST(evaluation_follows_training, RANKS(2)),
        RUNTIME_TEST(other_changes_are_seen, ALONE),
        RUNTIME_TEST(rounds_missed_after_leaving_are_seen, RANKS(2)),
        RUNTIME_TEST(a_current_value_does_not_travel, RANKS(2)),
        RUNTIME_TEST(asynchronous_pushes_of_others_are_seen, RANKS(2)),
        STORE_TEST(rows_are_pulled_after_the_last_update, RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
