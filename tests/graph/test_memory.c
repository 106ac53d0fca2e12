/* A call that runs out of memory can be made again, and the result is as if it had not. */
#include "tests/graph/nodes.h"

/* On this thread, the allocation that brings it to 0 fails. */
static _Thread_local int countdown;

#define FALLIBLE(result, name, parameters, arguments)                                              \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters                                                                \
    {                                                                                              \
        return countdown > 0 && --countdown == 0 ? NULL : __real_##name arguments;                 \
    }

// NOLINTBEGIN(bugprone-macro-parentheses)
FALLIBLE(void *, malloc, (size_t bytes), (bytes))
FALLIBLE(void *, calloc, (size_t count, size_t bytes), (count, bytes))
FALLIBLE(void *, reallocarray, (void *old, size_t count, size_t bytes), (old, count, bytes))
FALLIBLE(char *, strdup, (const char *text), (text))
FALLIBLE(void *, tsearch,
         (const void *item, void **root, int (*compare)(const void *, const void *)),
         (item, root, compare))
FALLIBLE(void *, skv__pool_alloc, (void *pool, size_t bytes), (pool, bytes))
// NOLINTEND(bugprone-macro-parentheses)

static int refusals;

static bool is_refused(skv_status status)
{
    if (status != SKV_OK)
        FAILS(SKV_ERR_NO_MEMORY, status);
    refusals += status != SKV_OK;
    return status != SKV_OK;
}

#define AT_LAST(call) (is_refused(call) ? OK(call) : (void)0)

static skv_status give_first_row(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    static const int64_t first = 0;
    (void)step, (void)argument;
    *ids = &first;
    *count = 1;
    return SKV_OK;
}

static skv_status add_two(void *const *data, void *argument)
{
    (void)argument;
    *(float *)data[2] = *(float *)data[0] + *(float *)data[1];
    return SKV_OK;
}

/* Both keys start at 1, and each step adds their sum to each. */
static void train_with_one_failure(skv_runtime *runtime, int failing_allocation)
{
    skv_store *store = open_store(runtime, "local", 0);
    add_gradients_in(store);
    skv_tensor *whole = VECTOR(runtime, 1);
    skv_tensor *row = VECTOR(runtime, 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    skv_graph *graph = NULL;
    atomic_int calls = 0;
    struct gate gate = {0};
    close_gate(&gate, runtime, whole, SKV_READ_WRITE);

    countdown = failing_allocation;
    AT_LAST(
        skv_graph_create(store, &(skv_graph_options){sizeof(skv_graph_options), "g", 2}, &graph));
    AT_LAST(skv_graph_name_tensor(graph, gradient, "gradient"));
    AT_LAST(add_node(graph, "count", count_call, &calls, NO_USES));
    AT_LAST(
        add_node(graph, "add", add_two, NULL, USES(READS(whole), READS(row), WRITES(gradient))));
    AT_LAST(PARAMETER(graph, .key = skv_key_int(0), .value = whole, GRADIENTS(gradient)));
    AT_LAST(PARAMETER(graph, .key = skv_key_int(1), .value = row, GRADIENTS(gradient),
                      .ids_function = give_first_row, .initial = whole));
    AT_LAST(skv_graph_compile(graph));
    int left = countdown;
    countdown = 0;
    open_gate(&gate);
    OK(skv_wait_all(runtime));
    countdown = left;
    for (int step = 0; step < 2; step++) {
        if (is_refused(skv_graph_run(graph))) {
            OK(skv_graph_wait(graph));
            OK(skv_graph_run(graph));
        }
    }
    left = countdown;
    countdown = 0;

    OK(skv_graph_wait(graph));
    EQUAL(calls, 2);
    PULLS(runtime, store, skv_key_int(0), 9);
    PULLS(runtime, store, skv_key_int(1), 9);
    OK(skv_store_destroy(store));
    OK(skv_tensor_destroy(whole));
    countdown = -left;
}

static void every_allocation_may_fail(skv_runtime *runtime)
{
    for (int failing = 1; countdown == 0; failing++) {
        set_context("allocation %d", failing);
        train_with_one_failure(runtime, failing);
    }
    CHECK(refusals > 50);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(every_allocation_may_fail, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
