/* Names, capabilities and refusals, teststore, and a back end with every optional part. */
#include "keeper.h"
#include "tests/gradient_fixtures.h"
#include "tests/graph/nodes.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define REFUSED(call, reason) (FAILS(SKV_ERR_UNSUPPORTED, call), ERROR_MENTIONS(reason))

static const skv_key key = {"weight", 0};

static skv_store *open_keeper(skv_runtime *runtime)
{
    skv_backend table = keeper_table();
    OK(skv_backend_register("keeper", &table));
    return open_store(runtime, "keeper", 0);
}

static const char *in_folder(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", job_folder(), name);
    return path;
}

/* ---- Names ---- */

static skv_status note_name(skv_backend_setup *setup, void **state)
{
    snprintf(setup->user, NOTE_BYTES, "%s", setup->name);
    return keeper_table().create(setup, state);
}

static void note_warning(const char *message, void *user)
{
    snprintf(user, NOTE_BYTES, "%s", message);
}

static void one_table_serves_several_names_in_any_case(skv_runtime *runtime)
{
    char asked[NOTE_BYTES] = "";
    skv_backend table = keeper_table();
    table.user = asked;
    table.create = note_name;
    OK(skv_backend_register("First", &table));
    OK(skv_backend_register("second-2.0", &table));
    CHECK(strcmp(skv_store_type(open_store(runtime, "fIRST", 0)), "first") == 0);
    CHECK(strcmp(asked, "first") == 0);
    open_store(runtime, "SECOND-2.0", 0);
    CHECK(strcmp(asked, "second-2.0") == 0);

    skv_store *store;
    INVALID(skv_store_create(runtime, "firs", NULL, &store));
    ERROR_MENTIONS("teststore, second-2.0, first");
    OK(skv_backend_unregister("FIRST"));
    INVALID(skv_store_create(runtime, "first", NULL, &store));
    FAILS(SKV_ERR_NOT_FOUND, skv_backend_unregister("first"));
    FAILS(SKV_ERR_NOT_FOUND, skv_backend_unregister("local"));
}

static bool can(const skv_store *store, const char *capability)
{
    bool is_capable;
    OK(skv_store_is_capable(store, capability, &is_capable));
    return is_capable;
}

static void the_newer_wins_with_a_warning_that_names_both(skv_runtime *runtime)
{
    char warning[NOTE_BYTES] = "";
    skv_set_warning_handler(note_warning, warning);
    skv_store *older = open_keeper(runtime);
    CHECK(!warning[0]);

    skv_backend table = keeper_table();
    table.description = "the 100%s newer";
    table.optimizers = 0;
    OK(skv_backend_register("KEEPER", &table));
    CHECK(strcmp(warning, "the store \"keeper\" is now the 100%s newer, in place of the keeper") ==
          0);
    CHECK(can(older, "optimizer") && !can(open_store(runtime, "keeper", 0), "optimizer"));

    OK(skv_backend_register("Local", &table));
    CHECK(strstr(warning, "\"local\"") && strstr(warning, "the built-in one"));
    CHECK(!can(open_store(runtime, "local", 0), "optimizer"));
    OK(skv_backend_unregister("local"));
    CHECK(can(open_store(runtime, "local", 0), "optimizer"));
    skv_set_warning_handler(NULL, NULL);
}

static void refuse_table(skv_backend table, const char *reason)
{
    CHECK(skv_backend_register("faulty", &table) != SKV_OK);
    ERROR_MENTIONS(reason);
    FAILS(SKV_ERR_NOT_FOUND, skv_backend_unregister("faulty"));
}

static void bad_names_and_tables_are_refused(void)
{
    const skv_backend good = keeper_table();
    char name[SKV_MAX_TYPE_LENGTH + 2] = "";
    memset(name, 'a', SKV_MAX_TYPE_LENGTH);
    OK(skv_backend_register(name, &good));
    name[SKV_MAX_TYPE_LENGTH] = 'a';
    const char *names[] = {name, "", "a b", "a\"", "caf\xc3\xa9", NULL};
    for (size_t i = 0; i < COUNT(names); i++)
        INVALID(skv_backend_register(names[i], &good));
    INVALID(skv_backend_register("good", NULL));

    const size_t size = sizeof good;
    skv_request_function any = good.pull;
    refuse_table((skv_backend){size, .pushpull = any}, "no broadcast");
    refuse_table((skv_backend){size, .broadcast = any}, "no pushpull");
    refuse_table((skv_backend){size, .broadcast = any, any, .save = any}, "save and load");
    refuse_table((skv_backend){size, .optimizers = 2, .broadcast = any, any}, "no pull");
    refuse_table((skv_backend){size, .flags = 64, .broadcast = any, any}, "flags");
    refuse_table((skv_backend){0, .broadcast = any, any}, "size");
}

static void a_table_of_an_older_or_newer_release_is_taken(skv_runtime *runtime)
{
    struct {
        skv_backend table;
        void *unknown;
    } newer = {keeper_table(), NULL};
    newer.table.size = sizeof newer;
    OK(skv_backend_register("newer", &newer.table));
    CHECK(can(open_store(runtime, "newer", 0), "checkpoint"));
    newer.unknown = &newer;
    REFUSED(skv_backend_register("newest", &newer.table), "does not know");

    newer.table.size = offsetof(skv_backend, save);
    OK(skv_backend_register("older", &newer.table));
    skv_store *store = open_store(runtime, "older", 0);
    CHECK(can(store, "pull") && !can(store, "checkpoint"));
}

/* ---- Capabilities ---- */

static void every_store_says_what_it_can_do(skv_runtime *runtime)
{
    static const char *const names[] = {"sum",        "pull",    "OPTIMIZER",   "updater",
                                        "steps",      "sparse",  "compression", "clipping",
                                        "checkpoint", "barrier", "leave",       "state"};
    static const char *const answers[][2] = {{"local", "yyyyyyyyyyyy"},
                                             {"dist_sync", "yyyyyyyyyyyy"},
                                             {"dist_async", "-yyy-yyyyyyy"},
                                             {"teststore", "y------y-y--"},
                                             {"keeper", "yyy-----yy--"}};
    skv_store *store = open_keeper(runtime);
    for (size_t type = 0; type < COUNT(answers); type++) {
        store = open_store(runtime, answers[type][0], 0);
        for (size_t i = 0; i < COUNT(names); i++) {
            set_context("%s of %s", names[i], answers[type][0]);
            EQUAL(can(store, names[i]), answers[type][1][i] == 'y');
        }
    }
    bool is_capable;
    INVALID(skv_store_is_capable(store, "flight", &is_capable));
    ERROR_MENTIONS("sum, pull, optimizer");
}

static void what_a_store_lacks_is_refused_at_the_call(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "teststore", 0);
    skv_tensor *dense = VECTOR(runtime, 1, 2);
    skv_tensor *rows = new_row_range(runtime, SHAPE(2), 0, 1, 1);
    const skv_optimizer adam = skv_adam(1);
    const skv_compression half = skv_compression_of(SKV_COMPRESS_FLOAT16, 0);
    REFUSED(skv_push(store, key, dense, 0), "keeps no values");
    REFUSED(skv_init(store, key, rows, NULL), "row-sparse");
    EQUAL(count_keys(store), 0);
    OK(skv_init(store, key, dense, NULL));
    REFUSED(skv_pull(store, key, dense, 0), "keeps no values");
    REFUSED(skv_pushpull(store, key, rows, dense, 0), "row-sparse");
    REFUSED(skv_pushpull(store, key, dense, rows, 0), "row-sparse");
    REFUSED(skv_accumulate(store, key, rows, 0), "row-sparse");
    REFUSED(skv_store_set_optimizer(store, &adam), "an optimizer is not implemented");
    REFUSED(skv_key_set_updater(store, key, add_gradient, NULL), "an updater");
    REFUSED(skv_store_set_compression(store, &half), "compression");
    REFUSED(skv_step_begin(store), "a step");
    REFUSED(skv_leave(store), "leaving");
    REFUSED(skv_save(store, in_folder("saved"), NULL), "has no save and load");
    REFUSED(skv_export_safetensors(store, in_folder("saved"), NULL), "keeps no values");
    CHECK(access(in_folder("saved"), F_OK) != 0);

    store = open_keeper(runtime);
    OK(skv_init(store, key, dense, NULL));
    REFUSED(skv_store_set_optimizer(store, &adam), "other optimizers only");
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.5;
    OK(skv_store_set_optimizer(store, &sgd));
    REFUSED(skv_pull_state(store, key, "momentum_buffer", dense, 0), "state to itself");
    REFUSED(skv_overwrite_state(store, key, "momentum_buffer", dense, 0), "state to itself");
    sgd.flags = SKV_OPTIMIZER_NESTEROV;
    REFUSED(skv_store_set_hyperparameters(store, &sgd), "does not heed them");
    REFUSED(skv_key_set_optimizer(store, key, &sgd), "does not heed them");
    const skv_save_options noted = {sizeof noted, "note", 4};
    REFUSED(skv_save(store, in_folder("saved"), &noted), "a format of its own");
    REFUSED(skv_row_sparse_pull(store, key, new_ids(runtime, IDS(0)), rows, 0), "row-sparse");
    const skv_gradient_options clipped = {sizeof clipped, .clip_value = 1};
    REFUSED(skv_store_set_gradient_options(store, &clipped), "before they could be clipped");
}

static void refuse_graph(skv_store *store, skv_parameter parameter, const char *reason)
{
    skv_graph *graph = new_graph(store, 0);
    parameter.size = sizeof parameter;
    parameter.key = key;
    OK(skv_graph_add_parameter(graph, &parameter));
    if (parameter.gradient_count > 0)
        add_sum(graph, "gradient", 1, USES(WRITES(parameter.gradients[0])));
    if (parameter.ids)
        OK(skv_graph_add_input(graph, parameter.ids, NULL));
    REFUSED(skv_graph_compile(graph), reason);
}

static void a_graph_that_cannot_run_does_not_compile(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "teststore", 0);
    skv_tensor *value = VECTOR(runtime, 1);
    skv_tensor *rows = new_sparse(runtime, SKV_FLOAT32, SHAPE(1));
    const skv_optimizer sgd = skv_sgd(1);
    refuse_graph(store, (skv_parameter){.value = value, .optimizer = &sgd}, "an optimizer");
    refuse_graph(store, (skv_parameter){.value = value, GRADIENTS(rows)}, "row-sparse");
    skv_parameter lookup = {
        .value = value, .ids = new_ids(runtime, IDS(0)), .initial = VECTOR(runtime, 1, 2)};
    refuse_graph(store, lookup, "row-sparse");
    EQUAL(count_keys(store), 0);
    OK(skv_init(store, key, value, NULL));
    refuse_graph(store, (skv_parameter){.value = value}, "keeps no values");
}

/* ---- Results ---- */

static void teststore_sums_and_copies_with_no_init(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "TestStore", 0);
    EQUAL(skv_store_rank(store), 0);
    EQUAL(skv_store_size(store), 1);
    skv_tensor *x = VECTOR(runtime, 0);
    const skv_entry ones[] = {{key, VECTOR(runtime, 1)}, {key, VECTOR(runtime, 1)}};
    const skv_entry twice[] = {{key, x}, {key, x}};
    OK(skv_pushpull_many(store, ones, 2, twice, 2, 0));
    HOLDS(x, 2);
    OK(skv_pushpull_many(store, twice, 2, NULL, 0, 0));
    HOLDS(x, 4);
    for (int repeat = 5; repeat < 7; repeat++) {
        OK(skv_broadcast(store, skv_key_int(3), VECTOR(runtime, repeat), x, 0, 0));
        HOLDS(x, repeat);
    }
    OK(skv_accumulate(store, key, x, 0));
    OK(skv_pushpull(store, key, ones[0].tensor, x, 0));
    HOLDS(x, 7);
}

static void a_graph_trains_with_a_back_ends_optimizer(skv_runtime *runtime)
{
    skv_store *store = open_keeper(runtime);
    use_optimizer(store, skv_sgd(0.5));
    struct tally tally = training_tally(runtime, store, key);
    for (int step = 0; step < 3; step++)
        SEES(tally, -0.5 * step);
    OK(skv_overwrite(store, key, VECTOR(runtime, 9), 0));
    SEES(tally, 9);
}

static void one_keys_output_may_be_anothers_value(skv_runtime *runtime)
{
    skv_store *stores[] = {open_store(runtime, "teststore", 0), open_keeper(runtime)};
    use_gradient_options(stores[0], false, 5);
    for (size_t i = 0; i < COUNT(stores); i++) {
        skv_tensor *x = VECTOR(runtime, 1), *y = VECTOR(runtime, 9);
        const skv_entry values[] = {{skv_key_int(1), x}, {skv_key_int(2), y}};
        const skv_entry swapped[] = {{skv_key_int(1), y}, {skv_key_int(2), x}};
        OK(skv_broadcast_many(stores[i], values, 2, swapped, 2, 0, 0));
        HOLDS(x, 9);
        HOLDS(y, 1);
        OK(skv_pushpull_many(stores[i], values, 2, swapped, 2, 0));
        HOLDS(x, 1);
        HOLDS(y, i == 0 ? 5 : 9);

        submit_failure(runtime, x);
        OK(skv_pushpull_many(stores[i], values, 2, swapped, 2, 0));
        HOLDS(x, i == 0 ? 5 : 9);
        FAILS(SKV_ERR_TASK, skv_wait_read(y));
        forget_failures(runtime);
    }
}

static void a_failed_key_is_not_saved_and_a_load_mends_it(skv_runtime *runtime)
{
    skv_store *store = open_keeper(runtime);
    use_optimizer(store, skv_sgd(1));
    OK(skv_init(store, key, VECTOR(runtime, 3), NULL));
    OK(skv_save(store, in_folder("saved"), NULL));
    OK(skv_push(store, key, VECTOR(runtime, 1), 0));
    skv_tensor *doomed = VECTOR(runtime, 1);
    submit_failure(runtime, doomed);
    OK(skv_push(store, key, doomed, 0));
    forget_failures(runtime);
    FAILS(SKV_ERR_TASK, skv_save(store, in_folder("saved"), NULL));
    ERROR_MENTIONS("key \"weight\" is marked with a failure");
    OK(skv_load(store, in_folder("saved"), NULL));
    PULLS(runtime, store, key, 3);

    OK(skv_export_safetensors(store, in_folder("exported"), NULL));
    FILE *file = fopen(in_folder("exported"), "rb");
    float last = 0;
    CHECK(file && fseek(file, -(long)sizeof last, SEEK_END) == 0);
    CHECK(fread(&last, sizeof last, 1, file) == 1 && last == 3);
    fclose(file);
}

static void an_optimizer_that_is_installed_after_a_load_starts_afresh(skv_runtime *runtime)
{
    skv_store *store = open_keeper(runtime);
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.5;
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, key, VECTOR(runtime, 10), NULL));
    OK(skv_push(store, key, VECTOR(runtime, 2), 0));
    OK(skv_save(store, in_folder("saved"), NULL));

    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_load(store, in_folder("saved"), NULL));
    OK(skv_push(store, key, VECTOR(runtime, 2), 0));
    PULLS(runtime, store, key, 5);

    OK(skv_load(store, in_folder("saved"), NULL));
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_push(store, key, VECTOR(runtime, 2), 0));
    PULLS(runtime, store, key, 6);
}

static void a_list_hides_no_pull_from_a_store_that_keeps_nothing(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "teststore", 0);
    const skv_key other = skv_key_str("other");
    skv_tensor *value = VECTOR(runtime, 1);
    OK(skv_init(store, other, VECTOR(runtime, 2), NULL));
    const skv_entry outs[] = {{key, VECTOR(runtime, 0)}, {other, value}};
    REFUSED(skv_pushpull_many(store, &(skv_entry){key, value}, 1, outs, 2, 0), "keeps no values");
    HOLDS(value, 1);
}

static void an_output_of_two_keys_gets_the_last_sum(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "teststore", 0);
    const skv_key other = skv_key_str("other");
    skv_tensor *out = VECTOR(runtime, 0);
    const skv_entry values[] = {{key, VECTOR(runtime, 1)}, {other, VECTOR(runtime, 2)}};
    const skv_entry outs[] = {{key, out}, {other, out}};
    OK(skv_pushpull_many(store, values, 2, outs, 2, 0));
    HOLDS(out, 2);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(one_table_serves_several_names_in_any_case, ALONE | SILENT),
        RUNTIME_TEST(the_newer_wins_with_a_warning_that_names_both, ALONE | SILENT),
        TEST(bad_names_and_tables_are_refused, ALONE),
        RUNTIME_TEST(a_table_of_an_older_or_newer_release_is_taken, ALONE),
        RUNTIME_TEST(every_store_says_what_it_can_do, ALONE),
        RUNTIME_TEST(what_a_store_lacks_is_refused_at_the_call, ALONE),
        RUNTIME_TEST(a_graph_that_cannot_run_does_not_compile, ALONE),
        RUNTIME_TEST(teststore_sums_and_copies_with_no_init, ALONE | RANKS(2)),
        RUNTIME_TEST(a_graph_trains_with_a_back_ends_optimizer, ALONE),
        RUNTIME_TEST(one_keys_output_may_be_anothers_value, ALONE),
        RUNTIME_TEST(a_failed_key_is_not_saved_and_a_load_mends_it, ALONE),
        RUNTIME_TEST(an_optimizer_that_is_installed_after_a_load_starts_afresh, ALONE),
        RUNTIME_TEST(a_list_hides_no_pull_from_a_store_that_keeps_nothing, ALONE),
        RUNTIME_TEST(an_output_of_two_keys_gets_the_last_sum, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
