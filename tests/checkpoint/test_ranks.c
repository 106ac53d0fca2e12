/* Other numbers of ranks, and keys that are larger than one rank's share. */
#include "training.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Of the job's first ranks; null on the others. */
static skv_runtime *start_on(int ranks)
{
    MPI_Comm group;
    meet_other_ranks(); /* MPI would spin meanwhile */
    MPI_Comm_split(MPI_COMM_WORLD, job_rank() < ranks ? 0 : MPI_UNDEFINED, job_rank(), &group);
    if (group == MPI_COMM_NULL)
        return NULL;
    skv_runtime_options options = {.size = sizeof options, .workers = 1, .mpi_comm = &group};
    skv_runtime *runtime = NULL;
    OK(skv_runtime_create(&options, &runtime));
    MPI_Comm_free(&group);
    return runtime;
}

static struct path saved_by(int ranks)
{
    char name[32];
    snprintf(name, sizeof name, "saved by %d", ranks);
    return path_in_job(name);
}

static void save_after_three_steps(skv_runtime *runtime)
{
    struct training training = {runtime, open_store(runtime, "dist_sync", 8), LAST_RANK};
    start_training(training, 3);
    OK(skv_save(training.store, saved_by(skv_store_size(training.store)).text, NULL));
}

static void resume_from_each(skv_runtime *runtime)
{
    struct training training = {runtime, open_store(runtime, "dist_sync", 0), LAST_RANK};
    start_training(training, 6);
    struct blob expected = weights_of(training);
    for (int from = 1; from <= job_size(); from++) {
        training.store = open_store(runtime, "dist_sync", 12);
        set_context("from %d ranks to %d", from, skv_store_size(training.store));
        OK(skv_load(training.store, saved_by(from).text, NULL));
        train(training, 3, 6);
        HAS_WEIGHTS(training, expected);
    }
    free(expected.data);
}

static void on_each_number_of_ranks(void (*work)(skv_runtime *runtime))
{
    for (int ranks = 1; ranks <= job_size(); ranks++) {
        skv_runtime *runtime = start_on(ranks);
        if (runtime)
            work(runtime);
        OK(skv_runtime_destroy(runtime));
    }
}

static void any_number_of_ranks_loads_what_any_other_saved(void)
{
    int provided = 0;
    EQUAL(MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided), MPI_SUCCESS);
    on_each_number_of_ranks(save_after_three_steps);
    on_each_number_of_ranks(resume_from_each);
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
}

#ifdef UNDER_ASAN /* which keeps freed memory */
#define MEASURES_MEMORY false
#else
#define MEASURES_MEMORY true
#endif

enum {
    WIDTH = 1024,
    BLOCK_ROWS = 128,
    BLOCKS = MEASURES_MEMORY ? 192 : 24,
    TABLE_KIB = BLOCKS * BLOCK_ROWS * WIDTH * sizeof(float) / 1024
};

#define TABLE SHAPE(INT64_C(1) << 40, WIDTH)

/* Each rank's share is a quarter. A load into a store with rows would hold both the old and the
 * new. */
static void no_rank_holds_the_whole_table(skv_runtime *runtime)
{
    const skv_key key = skv_key_str("table");
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_tensor *rows = new_row_range(runtime, TABLE, 0, BLOCK_ROWS, 0);
    long at_start = peak_resident_kib();
    use_optimizer(store, skv_sgd(1));
    OK(skv_init(store, key, rows, NULL));
    for (int block = 0; block < BLOCKS; block++) {
        OK(skv_wait_write(rows));
        set_id_series(rows, block * BLOCK_ROWS, 1);
        fill_elements(rows, -block);
        OK(skv_push(store, key, from_last_rank(rows), 0));
        OK(skv_store_wait(store));
    }
    OK(skv_save(store, PATH("saved"), NULL));
    OK(skv_export_safetensors(store, PATH("exported"), NULL));
    OK(skv_store_destroy(store));

    store = open_store(runtime, "dist_sync", 0);
    OK(skv_load(store, PATH("saved"), NULL));
    if (MEASURES_MEMORY && peak_resident_kib() - at_start > TABLE_KIB * 2 / 3)
        FAIL("grew by %ld KiB for a table of %d", peak_resident_kib() - at_start, TABLE_KIB);
    for (int block = 0; block < BLOCKS; block += 19) {
        int64_t id = block * BLOCK_ROWS + block % BLOCK_ROWS;
        LISTS_RANGE(pulled_rows(runtime, store, key, new_ids(runtime, IDS(id))), id, 1, block);
    }
}

/* A slice takes several records, and the note several messages. */
static void large_slices_and_notes_travel_in_parts(skv_runtime *runtime)
{
    enum {
        ELEMENTS = 600001
    };
    const skv_key key = skv_key_int(0);
    skv_tensor *series = new_filled(runtime, ELEMENTS, 0);
    for (size_t i = 0; i < ELEMENTS; i++)
        set_real(array_of(series), i, (double)i);
    struct blob note = {skv_tensor_data(series), ELEMENTS * sizeof(float)};
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.5;
    skv_store *store = open_store(runtime, "dist_sync", SKV_UNSLICED);
    use_optimizer(store, sgd);
    OK(skv_init(store, key, series, NULL));
    OK(skv_push(store, key, from_last_rank(series), 0));
    OK(skv_save(store, PATH("saved"), SAVE_OPTIONS(.note = note.data, .note_bytes = note.length)));

    struct blob loaded = {allocate(note.length), 0};
    store = open_store(runtime, "dist_sync", 100000);
    OK(skv_load(
        store, PATH("saved"),
        LOAD_OPTIONS(.note = loaded.data, .note_room = note.length, .note_bytes = &loaded.length)));
    CHECK(are_same(loaded, note));
    free(loaded.data);
    OK(skv_push(store, key, from_last_rank(series), 0));
    skv_tensor *value = pulled(runtime, store, key);
    OK(skv_wait_read(value));
    for (size_t i = 0; i < ELEMENTS; i++)
        check_element(HERE, array_of(value), i, -1.5 * (double)i, 0);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(any_number_of_ranks_loads_what_any_other_saved, RANKS(3)),
        RUNTIME_TEST(no_rank_holds_the_whole_table, RANKS(4)),
        RUNTIME_TEST(large_slices_and_notes_travel_in_parts, RANKS(3)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
