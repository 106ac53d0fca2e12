/* What declaring and compiling refuse, and in which words. */
#include "tests/graph/nodes.h"

#include <stdio.h>
#include <stdlib.h>

static const skv_key key = {"weight", 0};

static skv_tensor *named(skv_graph *graph, skv_tensor *tensor, const char *name)
{
    OK(skv_graph_name_tensor(graph, tensor, name));
    return tensor;
}

/* Also checks that a sound parameter's key has not been created. */
#define REFUSED(runtime, store, graph, words) check_refused(HERE, runtime, store, graph, words)

static void check_refused(struct place place, skv_runtime *runtime, skv_store *store,
                          skv_graph *graph, const char *words)
{
    size_t keys = count_keys(store);
    OK(PARAMETER(graph, .key = skv_key_str("sound"), .value = VECTOR(runtime, 1)));
    check_status(place, "skv_graph_compile", skv_graph_compile(graph), SKV_ERR_INVALID);
    check_error_mentions(place, words);
    check_equal(place, "the number of keys", (int64_t)count_keys(store), (int64_t)keys);
    FAILS(SKV_ERR_STATE, skv_graph_run(graph));
    OK(skv_graph_destroy(graph));
}

static void a_cycle_is_given_as_a_path(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_graph *graph = new_graph(store, 0);
    skv_tensor *x = named(graph, VECTOR(runtime, 0), "x");
    skv_tensor *y = named(graph, VECTOR(runtime, 0), "y");
    skv_tensor *z = VECTOR(runtime, 0);
    add_sum(graph, "outside", 0, USES(READS(x)));
    add_sum(graph, "a", 0, USES(READS(z), WRITES(x)));
    add_sum(graph, "b", 0, USES(READS(x), WRITES(y)));
    add_sum(graph, "c", 0, USES(READS(y), WRITES(z)));
    REFUSED(runtime, store, graph,
            "3 nodes form a cycle: node \"a\" needs an unnamed float32 (1) tensor from node \"c\", "
            "which needs tensor \"y\" from node \"b\", which needs tensor \"x\" from node \"a\"");

    graph = new_graph(store, 0);
    skv_tensor *ids = named(graph, new_ids(runtime, IDS(0)), "ids");
    skv_tensor *rows = new_sparse(runtime, SKV_FLOAT32, SHAPE(4, 1));
    OK(add_node(graph, "sample", count_call, NULL, USES(READS(rows), WRITES(ids))));
    OK(PARAMETER(graph, .key = key, .value = rows, .ids = ids));
    REFUSED(
        runtime, store, graph,
        "node \"sample\" needs the value of key \"weight\" from the row pull of key \"weight\", "
        "which needs tensor \"ids\" from node \"sample\"");
}

/* Node i adds 1 to what node i - 1 has written. They are declared from the last to the first. */
static skv_graph *new_chain(skv_store *store, skv_tensor *const *tensors, int length)
{
    skv_graph *graph = new_graph(store, 1);
    for (int i = length; i > 0; i--) {
        char name[16];
        snprintf(name, sizeof name, "n%d", i);
        add_sum(graph, name, 1, USES(READS(tensors[i - 1]), WRITES(tensors[i])));
    }
    return graph;
}

static void a_very_long_chain_needs_no_stack(skv_runtime *runtime)
{
    const int length = (int)number_from_environment("STARKV_TEST_NODES", 20000);
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor **tensors = allocate((size_t)(length + 1) * sizeof *tensors);
    for (int i = 0; i <= length; i++)
        tensors[i] = VECTOR(runtime, 0);

    skv_graph *graph = new_chain(store, tensors, length);
    add_sum(graph, "back", 0, USES(READS(tensors[length]), WRITES(tensors[0])));
    INVALID(skv_graph_compile(graph));
    char words[64];
    snprintf(words, sizeof words, "%d nodes form a cycle: node \"n%d\"", length + 1, length);
    ERROR_MENTIONS(words);
    ERROR_MENTIONS(" more, for node \"back\", which needs");

    graph = new_chain(store, tensors, length);
    OK(skv_graph_add_input(graph, tensors[0], NULL));
    OK(skv_graph_compile(graph));
    run_steps(graph, 1);
    HOLDS(tensors[length], length);
    free(tensors);
}

static void every_tensor_needs_one_writer(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *x = VECTOR(runtime, 0);
    skv_graph *graph = new_graph(store, 0);
    add_sum(graph, "a", 0, USES(READS(named(graph, x, "x"))));
    REFUSED(runtime, store, graph, "node \"a\" reads tensor \"x\", which no node writes");

    graph = new_graph(store, 0);
    add_sum(graph, "a", 0, USES(WRITES(named(graph, x, "x")), READS(x)));
    REFUSED(runtime, store, graph, "node \"a\" changes tensor \"x\", which no node writes");

    graph = new_graph(store, 0);
    add_sum(graph, "a", 0, USES(WRITES(named(graph, x, "x"))));
    add_sum(graph, "b", 0, USES(WRITES(x)));
    REFUSED(runtime, store, graph, "node \"a\" and node \"b\" both write tensor \"x\"");

    graph = new_graph(store, 0);
    OK(skv_graph_add_input(graph, x, "x"));
    add_sum(graph, "a", 0, USES(WRITES(x)));
    REFUSED(runtime, store, graph, "node \"a\" overwrites tensor \"x\", which is an input");

    graph = new_graph(store, 0);
    OK(PARAMETER(graph, .key = key, .value = new_sparse(runtime, SKV_FLOAT32, SHAPE(4, 1)),
                 .ids = named(graph, new_ids(runtime, IDS(0)), "ids")));
    REFUSED(runtime, store, graph,
            "row pull of key \"weight\" reads tensor \"ids\", which no node");
}

static void only_the_store_writes_a_value(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_tensor *value = VECTOR(runtime, 0);
    for (skv_access access = SKV_WRITE; access <= SKV_READ_WRITE; access++) {
        skv_graph *graph = new_graph(store, 0);
        add_sum(graph, "clip", 0, USES({value, access}));
        OK(PARAMETER(graph, .key = key, .value = value));
        REFUSED(runtime, store, graph, "node \"clip\" writes the value of key \"weight\"");
    }
    skv_graph *graph = new_graph(store, 0);
    OK(PARAMETER(graph, .key = key, .value = value));
    OK(skv_graph_add_input(graph, value, NULL));
    REFUSED(runtime, store, graph, "the value of key \"weight\" is declared as an input");
}

static skv_graph *graph_with_gradient(skv_runtime *runtime, skv_store *store, skv_tensor *gradient)
{
    skv_graph *graph = new_graph(store, 0);
    OK(add_node(graph, "backward", count_call, NULL, USES(WRITES(named(graph, gradient, "dw")))));
    OK(PARAMETER(graph, .key = key, .value = VECTOR(runtime, 1, 2), GRADIENTS(gradient)));
    return graph;
}

static void a_gradient_must_be_written_and_match(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    REFUSED(runtime, store, graph_with_gradient(runtime, store, VECTOR(runtime, 1, 2, 3)),
            "key \"weight\" is float32 (2), but its gradient \"dw\" from node \"backward\" is "
            "float32 (3)");
    REFUSED(runtime, store,
            graph_with_gradient(runtime, store, VECTOR_OF(runtime, SKV_FLOAT64, 1, 2)),
            "from node \"backward\" is float64 (2)");

    skv_graph *graph = new_graph(store, 0);
    OK(PARAMETER(graph, .key = key, .value = VECTOR(runtime, 1),
                 GRADIENTS(named(graph, VECTOR(runtime, 0), "dw"))));
    REFUSED(runtime, store, graph, "no node writes gradient 0 of key \"weight\", tensor \"dw\"");
}

static void a_parameter_must_match_its_key(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    OK(skv_init(store, key, VECTOR(runtime, 1, 2), NULL));
    skv_tensor *two = VECTOR(runtime, 0, 0);
    skv_tensor *three = VECTOR(runtime, 0, 0, 0);
    skv_tensor *doubles = VECTOR_OF(runtime, SKV_FLOAT64, 0, 0);
    skv_tensor *ids = new_ids(runtime, IDS(0));
    const skv_key fresh = skv_key_int(7);
    const skv_optimizer sgd = skv_sgd(1);
    const skv_key_options bad_options = {sizeof bad_options, .slice_bytes = -5};
    const struct {
        skv_parameter parameter;
        const char *words;
    } cases[] = {
        {{.key = key, .value = three}, "is float32 (2), but the parameter's value is float32 (3)"},
        {{.key = key, .value = doubles}, "value is float64 (2); to convert it, give an initial"},
        {{.key = key, .value = two, .initial = three}, "but the initial value is float32 (3)"},
        {{.key = key, .value = two, .ids = ids}, "a dense output has one row for each id"},
        {{.key = key, .value = two, .ids = three}, "they must be int32 or int64"},
        {{.key = fresh, .value = two, .initial = three}, "key 7 is float32 (3), but"},
        {{.key = fresh, .value = two, .ids = ids}, "key 7 is new, and its value is a look-up"},
        {{.key = fresh, .value = two, .key_options = &bad_options}, "key 7: slice_bytes is -5"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        skv_graph *graph = new_graph(store, 0);
        skv_parameter parameter = cases[i].parameter;
        parameter.size = sizeof parameter;
        OK(PARAMETER(graph, .key = skv_key_int(1), .value = VECTOR(runtime, 0)));
        OK(skv_graph_add_parameter(graph, &parameter));
        if (parameter.ids)
            OK(skv_graph_add_input(graph, parameter.ids, NULL));
        REFUSED(runtime, store, graph, cases[i].words);
    }
    skv_graph *graph = new_graph(store, 0);
    OK(PARAMETER(graph, .key = fresh, .value = ids, .optimizer = &sgd));
    FAILS(SKV_ERR_UNSUPPORTED, skv_graph_compile(graph));
    EQUAL(count_keys(store), 1);

    graph = new_graph(store, 0);
    OK(PARAMETER(graph, .key = key, .value = doubles, .initial = two));
    OK(skv_graph_compile(graph));
    run_steps(graph, 1);
    HOLDS(doubles, 1, 2);
}

static void a_refused_graph_can_be_completed(skv_runtime *runtime)
{
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 0);
    skv_tensor *x = VECTOR(runtime, 0);
    skv_tensor *y = VECTOR(runtime, 0);
    add_sum(graph, "second", 1, USES(READS(x), WRITES(y)));
    INVALID(skv_graph_compile(graph));
    add_sum(graph, "first", 5, USES(WRITES(x)));
    OK(skv_graph_compile(graph));
    run_steps(graph, 1);
    HOLDS(y, 6);

    FAILS(SKV_ERR_STATE, skv_graph_compile(graph));
    FAILS(SKV_ERR_STATE, add_node(graph, "late", count_call, NULL, NO_USES));
    ERROR_MENTIONS("graph \"graph\" is compiled already");
}

static skv_status no_ids(int64_t step, void *argument, const int64_t **ids, int64_t *count)
{
    (void)step, (void)argument;
    *ids = NULL;
    *count = 0;
    return SKV_OK;
}

static void bad_declarations_are_refused_at_once(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_graph *graph = NULL;
    INVALID(skv_graph_create(NULL, NULL, &graph));
    INVALID(
        skv_graph_create(store, &(skv_graph_options){sizeof(skv_graph_options), "", -1}, &graph));
    ERROR_MENTIONS("steps_in_flight is -1");
    INVALID(skv_graph_compile(NULL));
    graph = new_graph(store, 0);

    atomic_int calls = 0;
    OK(add_node(graph, "a", count_call, &calls, NO_USES));
    FAILS(SKV_ERR_EXISTS, add_node(graph, "a", count_call, &calls, NO_USES));
    ERROR_MENTIONS("has a node \"a\" already");
    INVALID(add_node(graph, NULL, count_call, &calls, NO_USES));
    INVALID(add_node(graph, "b", NULL, &calls, NO_USES));
    INVALID(add_node(graph, "b", count_call, &calls, USES(READS(NULL))));
    INVALID(
        skv_graph_add_node(graph, &(skv_task){sizeof(skv_task), "b", count_call, .priority = 1}));
    ERROR_MENTIONS("node \"b\" has a priority");
    INVALID(skv_graph_add_input(graph, SKV_NO_GRADIENT, NULL));

    skv_tensor *value = VECTOR(runtime, 0);
    skv_tensor *other = VECTOR(runtime, 0);
    const skv_key second = skv_key_int(2);
    const skv_optimizer bad = skv_sgd(-1);
    OK(PARAMETER(graph, .key = key, .value = value));
    FAILS(SKV_ERR_EXISTS, PARAMETER(graph, .key = key, .value = other));
    INVALID(PARAMETER(graph, .key = second, .value = value));
    ERROR_MENTIONS("the value of key 2 is that of key \"weight\" already");
    INVALID(PARAMETER(graph, .key = skv_key_str(""), .value = other));
    INVALID(PARAMETER(graph, .key = second));
    INVALID(PARAMETER(graph, .key = second, .value = other, .gradient_count = 1));
    INVALID(PARAMETER(graph, .key = second, .value = other, GRADIENTS(NULL)));
    INVALID(PARAMETER(graph, .key = second, .value = other, .ids = other));
    INVALID(PARAMETER(graph, .key = second, .value = other, .ids = value, .ids_function = no_ids));
    INVALID(PARAMETER(graph, .key = second, .value = other, .optimizer = &bad));
    OK(skv_tensor_destroy(other));

    OK(skv_graph_compile(graph));
    run_steps(graph, 3);
    OK(skv_graph_wait(graph));
    EQUAL(calls, 3);
    EQUAL(count_keys(store), 1);
}

static void tensors_outlive_their_graphs(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    struct tally first = training_tally(runtime, store, key);
    struct tally second = frozen_tally(runtime, store, key, first.value);
    run_steps(second.graph, 2);
    OK(skv_graph_destroy(first.graph));
    OK(skv_tensor_destroy(first.seen));
    FAILS(SKV_ERR_STATE, skv_tensor_destroy(first.value));
    ERROR_MENTIONS("part of a graph");

    skv_tensor *initial = VECTOR(runtime, 0);
    OK(PARAMETER(new_graph(store, 0), .key = key, .value = second.seen, .initial = initial));
    FAILS(SKV_ERR_STATE, skv_tensor_destroy(initial));
    OK(skv_store_destroy(store));
    OK(skv_tensor_destroy(initial));
    OK(skv_tensor_destroy(first.value));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(a_cycle_is_given_as_a_path, ALONE),
        RUNTIME_TEST(a_very_long_chain_needs_no_stack, ALONE),
        RUNTIME_TEST(every_tensor_needs_one_writer, ALONE),
        RUNTIME_TEST(only_the_store_writes_a_value, ALONE),
        RUNTIME_TEST(a_gradient_must_be_written_and_match, ALONE),
        RUNTIME_TEST(a_parameter_must_match_its_key, ALONE),
        RUNTIME_TEST(a_refused_graph_can_be_completed, ALONE),
        RUNTIME_TEST(bad_declarations_are_refused_at_once, ALONE),
        RUNTIME_TEST(tensors_outlive_their_graphs, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
