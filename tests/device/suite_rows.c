/* Row-sparse work on devices moves the rows that it touches, once each, and no others. */
#include "tests/device/usage.h"
#include "tests/sparse_fixtures.h"

static const skv_key key = {"table", 0};

enum {
    HEIGHT = 1000,
    WIDTH = 512, /* so that ids weigh little */
    TOUCHED = 50,
    STRIDE = HEIGHT / TOUCHED,
    REPEATS = 4,
    PICKS = TOUCHED * REPEATS,
    TOUCHED_BYTES = TOUCHED * WIDTH * 4
};

/* The host and up to two devices. */
static int place_count(skv_runtime *runtime)
{
    return skv_device_count(runtime) > 1 ? 3 : 2;
}

/* Out of order, and each REPEATS times. */
static int64_t picked_id(size_t pick)
{
    return (int64_t)pick * 7 % TOUCHED * STRIDE;
}

/* Row-sparse, with rows of ones. */
static skv_tensor *new_picks(skv_runtime *runtime, int place)
{
    skv_tensor *picks = ON(place, new_row_range(runtime, SHAPE(HEIGHT, WIDTH), 0, PICKS, 1));
    struct array ids = listed_ids(picks);
    for (size_t i = 0; i < ids.count; i++)
        set_integer(ids, i, picked_id(i));
    write_back(skv_sparse_ids(picks), ids);
    return picks;
}

/* Has every row, with its id in each element. */
static skv_tensor *new_table(skv_runtime *runtime, int place, bool is_sparse)
{
    skv_tensor *table =
        ON(place, is_sparse ? new_row_range(runtime, SHAPE(HEIGHT, WIDTH), 0, HEIGHT, 0)
                            : new_zeros(runtime, SKV_FLOAT32, SHAPE(HEIGHT, WIDTH)));
    struct array elements = array_of(table);
    for (size_t row = 0; row < HEIGHT; row++)
        for (size_t column = 0; column < WIDTH; column++)
            ((float *)elements.data)[row * WIDTH + column] = (float)row;
    write_back(skv_tensor_data(table), elements);
    return table;
}

static skv_tensor *new_output(skv_runtime *runtime, int place, bool is_sparse)
{
    return ON(place, is_sparse ? new_sparse(runtime, SKV_FLOAT32, SHAPE(HEIGHT, WIDTH))
                               : new_zeros(runtime, SKV_FLOAT32, SHAPE(PICKS, WIDTH)));
}

/* The picked rows of new_table(), with `change` added. Destroys the output. */
static void check_output(skv_tensor *out, double change)
{
    bool is_sparse = skv_tensor_is_sparse(out);
    OK(skv_wait_read(out));
    struct array elements = array_of(out);
    struct array ids = listed_ids(out);
    EQUAL(elements.count, (is_sparse ? TOUCHED : PICKS) * WIDTH);
    for (size_t row = 0; row < elements.count / WIDTH; row++) {
        int64_t id = is_sparse ? (int64_t)row * STRIDE : picked_id(row);
        CHECK(!is_sparse || get_integer(ids, row) == id);
        for (size_t column = 0; column < WIDTH; column++)
            check_element(HERE, elements, row * WIDTH + column, (double)id + change, 0);
    }
    OK(skv_tensor_destroy(out));
}

/* Rows that go between two devices may pass through the host, and then cross two links. */
static void check_rows_crossed_once(struct place place, const struct usage *used, bool must_cross)
{
    for (int link = 0; link < LINKS; link++)
        if (used->all.bytes[link] > 1.2 * TOUCHED_BYTES)
            fail_at(place, "%.0f bytes crossed link %d, for %d bytes of rows",
                    used->all.bytes[link], link, TOUCHED_BYTES);
    if (must_cross && bytes_moved(used) < TOUCHED_BYTES)
        fail_at(place, "only %.0f bytes moved", bytes_moved(used));
}

static void retain_between(skv_runtime *runtime, skv_tensor *table, skv_tensor *ids,
                           skv_tensor *out)
{
    bool must_cross = skv_tensor_device(table) != skv_tensor_device(out);
    set_context("%s table at %d, ids at %d, %s output at %d",
                skv_tensor_is_sparse(table) ? "row-sparse" : "dense", skv_tensor_device(table),
                skv_tensor_device(ids), skv_tensor_is_sparse(out) ? "row-sparse" : "dense",
                skv_tensor_device(out));
    struct usage before = usage_so_far(runtime);
    OK(skv_sparse_retain(table, ids, out, 0));
    struct usage used = usage_since(runtime, &before);
    check_output(out, 0);
    check_rows_crossed_once(HERE, &used, must_cross);
    CHECK(must_cross || bytes_moved(&used) < TOUCHED_BYTES / 4.0);
}

static void retain_moves_only_the_retained_rows(skv_runtime *runtime)
{
    int places = place_count(runtime);
    for (int i = 0; i < 2 * places; i++) {
        skv_tensor *table = new_table(runtime, SKV_HOST + i / 2, i % 2);
        for (int ids_place = SKV_HOST; ids_place < SKV_HOST + places; ids_place++) {
            skv_tensor *ids = new_picks(runtime, ids_place);
            for (int j = 0; j < 2 * places; j++)
                retain_between(runtime, table, ids, new_output(runtime, SKV_HOST + j / 2, j % 2));
        }
    }
}

static void push_and_pull_at(skv_runtime *runtime, skv_store *store, int place, double change)
{
    bool must_cross = (place == SKV_HOST) != (strcmp(skv_store_type(store), "local") == 0);
    skv_tensor *picks = new_picks(runtime, place);
    struct usage before = usage_so_far(runtime);
    OK(skv_push(store, key, picks, 0));
    struct usage used = usage_since(runtime, &before);
    check_rows_crossed_once(HERE, &used, must_cross);
    for (int is_sparse = 0; is_sparse <= 1; is_sparse++) {
        skv_tensor *out = new_output(runtime, place, is_sparse);
        before = usage_so_far(runtime);
        OK(skv_row_sparse_pull(store, key, out, picks, 0));
        used = usage_since(runtime, &before);
        check_output(out, change);
        check_rows_crossed_once(HERE, &used, must_cross);
    }
}

static void pushes_and_pulls_move_only_their_rows(skv_runtime *runtime)
{
    static const char *const types[] = {"local", "device"};
    skv_optimizer sgd = skv_sgd(1);
    for (size_t i = 0; i < 2 * COUNT(types); i++) {
        skv_store *store = open_store(runtime, types[i / 2], 0);
        OK(skv_store_set_optimizer(store, &sgd));
        OK(skv_init(store, key, new_table(runtime, 0, i % 2), NULL));
        for (int pushes = 1; pushes <= place_count(runtime); pushes++) {
            int place = SKV_HOST + pushes - 1;
            set_context("%s, %s key, tensors at %d", types[i / 2], i % 2 ? "row-sparse" : "dense",
                        place);
            push_and_pull_at(runtime, store, place, -pushes * REPEATS);
        }
        OK(skv_store_destroy(store));
    }
}

/* The caller's tensors are on the host, so whatever the devices do is for the key. */
static void a_device_keeps_a_table_of_a_trillion_rows(skv_runtime *runtime)
{
    const int64_t height = 1000000000000;
    skv_store *store = open_store(runtime, "device", 0);
    skv_tensor *rows =
        ON(SKV_HOST, new_row_range(runtime, SHAPE(height, WIDTH), height - TOUCHED, TOUCHED, 1));
    skv_optimizer sgd = skv_sgd(1);
    sgd.momentum = 0.5;
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, key, ON(SKV_HOST, new_sparse(runtime, SKV_FLOAT32, SHAPE(height, WIDTH))),
                NULL));
    OK(skv_push(store, key, rows, 0));
    struct usage before = usage_so_far(runtime);
    OK(skv_push(store, key, rows, 0));
    OK(skv_row_sparse_pull(store, key, rows, rows, 0));
    struct usage used = usage_since(runtime, &before);
    LISTS_RANGE(rows, height - TOUCHED, TOUCHED, -2.5);
    check_rows_crossed_once(HERE, &used, true);
    CHECK(used.all.kernels > 0 && used.all.bytes[TO_HOST] >= TOUCHED_BYTES);
}

/* With the rest on the host, a kernel on the ids' device can only be the sort. */
static void ids_on_a_cuda_device_are_sorted_there(skv_runtime *runtime)
{
    skv_tensor *table = new_table(runtime, SKV_HOST, false);
    skv_store *store = open_store(runtime, "local", 0);
    OK(skv_init(store, key, table, NULL));
    double numbers[PICKS];
    for (size_t i = 0; i < PICKS; i++)
        numbers[i] = (double)picked_id(i);
    for (int i = 0; i < 4 * skv_device_count(runtime); i++) {
        int device = i / 4;
        skv_tensor *ids =
            ON(device, new_vector(runtime, i % 2 ? SKV_INT32 : SKV_INT64, PICKS, numbers));
        skv_tensor *out = new_output(runtime, SKV_HOST, false);
        struct usage before = usage_so_far(runtime);
        OK(i % 4 < 2 ? skv_sparse_retain(table, ids, out, 0)
                     : skv_row_sparse_pull(store, key, out, ids, 0));
        EQUAL(usage_since(runtime, &before).devices[device].kernels > 0,
              describe_device(runtime, device).kind == SKV_DEVICE_CUDA);
        check_output(out, 0);
    }
}

SUITE(RUNTIME_TEST(retain_moves_only_the_retained_rows, ALONE | AS_WRITTEN),
      RUNTIME_TEST(pushes_and_pulls_move_only_their_rows, ALONE | AS_WRITTEN),
      RUNTIME_TEST(a_device_keeps_a_table_of_a_trillion_rows, ALONE | AS_WRITTEN),
      RUNTIME_TEST(ids_on_a_cuda_device_are_sorted_there, ALONE | AS_WRITTEN))
