/* Compression with known answers. With no rule, a pushpull shows what the owners decoded. */
#include "gradient_fixtures.h"
#include "random.h"

#include <math.h>

static const skv_key weight = {"weight", 0};

/* Creates the key. False, once it has seen the refusal, for a store that cannot compress. */
static bool start_compressing(skv_store *store, skv_tensor *value, skv_compression_kind kind,
                              double threshold)
{
    skv_compression compression = skv_compression_of(kind, threshold);
    OK(skv_init(store, weight, value, NULL));
    if (can_compress(store)) {
        OK(skv_store_set_compression(store, &compression));
        return true;
    }
    FAILS(SKV_ERR_UNSUPPORTED, skv_store_set_compression(store, &compression));
    ERROR_MENTIONS("compress");
    FAILS(SKV_ERR_UNSUPPORTED, skv_key_set_compression(store, weight, &compression));
    return false;
}

static skv_tensor *decoded(skv_runtime *runtime, skv_store *store, skv_tensor *gradient)
{
    skv_tensor *out = new_filled(runtime, describe_key(store, weight).elements, 99);
    OK(skv_pushpull(store, weight, gradient, out, 0));
    return out;
}

/* ---- Two bits and one ---- */

static void two_bits_send_one_step_of_the_residual(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 0.25, -0.75, 2, 0.5);
    skv_tensor *zeros = new_filled(runtime, 4, 0);
    double t = 0.5 * job_size();
    if (!start_compressing(store, gradient, SKV_COMPRESS_2BIT, 0.5))
        return;
    PULLS(runtime, store, weight, 0.25, -0.75, 2, 0.5);
    HOLDS(decoded(runtime, store, gradient), 0, -t, t, t);
    HOLDS(decoded(runtime, store, gradient), t, -t, t, t);

    /* The residual is 0, -0.5, 3, 0. No gradient sends none of it. */
    HOLDS(decoded(runtime, store, SKV_NO_GRADIENT), t, -t, t, t);
    HOLDS(decoded(runtime, store, zeros), 0, -t, t, 0);
    for (int i = 0; i < 5; i++)
        HOLDS(decoded(runtime, store, zeros), 0, 0, t, 0);
    HOLDS_ONLY(decoded(runtime, store, zeros), 0);
    HOLDS(gradient, 0.25, -0.75, 2, 0.5);
}

static void one_bit_always_sends_one(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR_OF(runtime, SKV_FLOAT16, 0.25, 0, -3, 2);
    skv_tensor *zeros = new_zeros(runtime, SKV_FLOAT16, SHAPE(4));
    if (!start_compressing(store, gradient, SKV_COMPRESS_1BIT, 0))
        return;
    HOLDS(decoded(runtime, store, gradient), 1, -1, -1, 1);
    /* The residual is -0.75, 1, -2, 1, and the threshold only moves the decision. */
    use_compression(store, SKV_COMPRESS_1BIT, -0.8);
    HOLDS(decoded(runtime, store, zeros), 1, 1, -1, 1);
}

static void the_sum_of_a_list_is_quantised_once(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 0.25, 1);
    if (!start_compressing(store, gradient, SKV_COMPRESS_2BIT, 0.5))
        return;
    OK(skv_push_many(store, (skv_entry[]){{weight, gradient}, {weight, gradient}}, 2, 0));
    PULLS(runtime, store, weight, 0.5, 0.5);
}

static void a_tiny_threshold_reaches_the_owners(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 1e-7, -3e-7, 9e-8, 1, 0);
    double t = (float)1e-7;
    if (start_compressing(store, gradient, SKV_COMPRESS_2BIT, 1e-7))
        HOLDS(decoded(runtime, store, from_last_rank(gradient)), t, -t, 0, t, 0);
}

enum {
    ODD_ELEMENTS = 37, /* fills no whole number of bytes or words */
    NOISY_PUSHES = 6
};

/* Eighths from -1 to 1. */
static double eighths_at(int rank, int push, int index)
{
    struct random random = {(uint64_t)((push * MAX_RANKS + rank) * ODD_ELEMENTS + index)};
    return (random_below(&random, 17) - 8) / 8.0;
}

/* At the end, a threshold of 1/8 brings out all that the residuals hold. */
static void what_is_decoded_and_kept_is_what_was_pushed(skv_runtime *runtime, skv_store *store)
{
    double expected[ODD_ELEMENTS] = {0};
    skv_tensor *zeros = new_filled(runtime, ODD_ELEMENTS, 0);
    OK(skv_store_set_updater(store, add_gradient, NULL));
    if (!start_compressing(store, zeros, SKV_COMPRESS_2BIT, 1))
        return;
    for (int push = 0; push < NOISY_PUSHES; push++) {
        double own[ODD_ELEMENTS];
        for (int i = 0; i < ODD_ELEMENTS; i++) {
            own[i] = eighths_at(job_rank(), push, i);
            for (int rank = 0; rank < job_size(); rank++)
                expected[i] += eighths_at(rank, push, i);
        }
        OK(skv_push(store, weight, new_vector(runtime, SKV_FLOAT32, COUNT(own), own), 0));
    }
    use_compression(store, SKV_COMPRESS_2BIT, 0.125);
    for (int push = 0; push < 8; push++)
        OK(skv_push(store, weight, zeros, 0));
    check_holds(HERE, pulled(runtime, store, weight), 0, ODD_ELEMENTS, expected);
}

static void residuals_end_with_their_compression_or_key(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *large = VECTOR(runtime, 100);
    skv_tensor *zero = VECTOR(runtime, 0);
    if (!start_compressing(store, zero, SKV_COMPRESS_2BIT, 1))
        return;
    HOLDS(decoded(runtime, store, large), 1);
    OK(skv_overwrite(store, weight, zero, 0));
    HOLDS(decoded(runtime, store, zero), 1);
    OK(skv_store_set_compression(store, NULL));
    HOLDS(decoded(runtime, store, large), 100);
    use_compression(store, SKV_COMPRESS_2BIT, 1);
    HOLDS(decoded(runtime, store, zero), 0);

    HOLDS(decoded(runtime, store, large), 1);
    OK(skv_delete(store, weight));
    OK(skv_init(store, weight, large, NULL));
    HOLDS(decoded(runtime, store, zero), 0);
}

static void a_nan_is_seen_and_does_not_stay(skv_runtime *runtime, skv_store *store)
{
    static const struct {
        skv_compression_kind kind;
        double threshold;
        double bad_number;
    } cases[] = {{SKV_COMPRESS_2BIT, 1, NAN},     {SKV_COMPRESS_2BIT, 1, INFINITY},
                 {SKV_COMPRESS_1BIT, 0, NAN},     {SKV_COMPRESS_1BIT, 0, -INFINITY},
                 {SKV_COMPRESS_BFLOAT16, 0, NAN}, {SKV_COMPRESS_FLOAT16, 0, 1e5}};
    skv_tensor *ones = new_filled(runtime, 5, 1);
    skv_tensor *norm = VECTOR(runtime, 0);
    skv_commit_options careful = COMMIT(.skip_if_not_finite = 1, .norm = norm);
    for (size_t i = 0; i < COUNT(cases); i++) {
        if (!start_compressing(store, new_filled(runtime, 5, 7), cases[i].kind, cases[i].threshold))
            return;
        skv_tensor *bad = VECTOR(runtime, 1, 1, cases[i].bad_number, 1, 1);
        step_with(store, weight, is_last_rank() ? bad : ones, careful);
        CHECK(!isfinite(element_of(norm, 0)));
        HOLDS_ONLY(pulled(runtime, store, weight), 7);
        step_with(store, weight, ones, careful);
        HOLDS_ONLY(pulled(runtime, store, weight), job_size());
        OK(skv_delete(store, weight));
    }
}

/* ---- Half precision on the wire ---- */

/* Above 256, bfloat16 has only even numbers. */
static void each_push_is_rounded_and_summed_in_float32(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient =
        is_last_rank() ? VECTOR(runtime, 256.75, 257.25, 256) : VECTOR(runtime, 0, 0, 0.5);
    if (!start_compressing(store, gradient, SKV_COMPRESS_BFLOAT16, 0))
        return;
    HOLDS(decoded(runtime, store, gradient), 256, 258, 256);
    OK(skv_store_set_compression(store, NULL));
    PULLS(runtime, store, weight, 256, 258, 256 + 0.5 * (job_size() - 1));
}

static void replicas_are_rounded_while_the_owner_is_exact(skv_runtime *runtime, skv_store *store)
{
    const skv_key table = skv_key_str("table");
    skv_tensor *replica = new_filled(runtime, 12, 1500);
    skv_entry gradients[] = {{weight, new_filled(runtime, 12, 0.125)},
                             {table, new_row_range(runtime, SHAPE(99), 0, 12, 0.125)}};
    if (!start_compressing(store, replica, SKV_COMPRESS_FLOAT16, 0))
        return;
    OK(skv_init(store, table, new_row_range(runtime, SHAPE(99), 0, 12, 1500), NULL));
    use_optimizer(store, skv_sgd(1));
    use_gradient_options(store, true, 0);
    for (int step = 1; step <= 7; step++) {
        double rounded = rint(1500 - 0.125 * step);
        OK(skv_pushpull_many(store, gradients, 2, &(skv_entry){weight, replica}, 1, 0));
        HOLDS_ONLY(replica, rounded);
        HOLDS_ONLY(pulled(runtime, store, weight), rounded);
        LISTS_RANGE(pulled_rows(runtime, store, table, gradients[1].tensor), 0, 12, rounded);
    }
    OK(skv_store_set_compression(store, NULL));
    HOLDS_ONLY(pulled(runtime, store, weight), 1499.125);
    LISTS_RANGE(stored_rows(runtime, store, table), 0, 12, 1499.125);
}

static skv_status copy_first_to_second(void *const *data, void *argument)
{
    (void)argument;
    *(float *)data[1] = *(const float *)data[0];
    return SKV_OK;
}

static void check_graph_sees(struct place place, skv_graph *graph, skv_tensor *seen, double value)
{
    OK(skv_graph_run(graph));
    check_holds(place, seen, 0, 1, &value);
}

/* A graph pulls a parameter only if its replica is not what a pull would give. */
static void a_graphs_replica_follows_the_compression(skv_runtime *runtime, skv_store *store)
{
    const skv_compression none = skv_compression_of(SKV_COMPRESS_NONE, 0);
    skv_tensor *replica = VECTOR(runtime, 256.5);
    skv_tensor *seen = VECTOR(runtime, 0);
    const skv_use uses[] = {{replica, SKV_READ}, {seen, SKV_WRITE}};
    const skv_task node = {sizeof node, "look", copy_first_to_second, .uses = uses,
                           .use_count = COUNT(uses)};
    const skv_parameter parameter = {sizeof parameter, weight, .value = replica};
    skv_graph *graph = NULL;
    OK(skv_graph_create(store, NULL, &graph));
    OK(skv_graph_add_node(graph, &node));
    OK(skv_graph_add_parameter(graph, &parameter));
    OK(skv_graph_compile(graph));
    check_graph_sees(HERE, graph, seen, 256.5);
    use_compression(store, SKV_COMPRESS_BFLOAT16, 0);
    check_graph_sees(HERE, graph, seen, 256);
    OK(skv_key_set_compression(store, weight, &none));
    check_graph_sees(HERE, graph, seen, 256.5);
    OK(skv_key_set_compression(store, weight, NULL));
    check_graph_sees(HERE, graph, seen, 256);
    OK(skv_key_set_replace(store, weight));
    check_graph_sees(HERE, graph, seen, 256.5);
    OK(skv_key_set_optimizer(store, weight, NULL));
    check_graph_sees(HERE, graph, seen, 256);
    OK(skv_store_set_compression(store, NULL));
    check_graph_sees(HERE, graph, seen, 256.5);
    OK(skv_graph_destroy(graph));
}

/* ---- Which keys ---- */

static void the_stores_compression_passes_over_other_keys(skv_runtime *runtime, skv_store *store)
{
    const skv_compression none = skv_compression_of(SKV_COMPRESS_NONE, 0);
    const skv_compression two_bits = skv_compression_of(SKV_COMPRESS_2BIT, 4);
    skv_entry exact[] = {{skv_key_str("metric"), VECTOR(runtime, 257)},
                         {skv_key_str("own"), VECTOR(runtime, 257)},
                         {skv_key_str("double"), VECTOR_OF(runtime, SKV_FLOAT64, 257)},
                         {skv_key_str("counter"), VECTOR_OF(runtime, SKV_INT32, 257)},
                         {skv_key_str("table"), new_row_range(runtime, SHAPE(1), 0, 1, 257)}};
    if (!start_compressing(store, exact[0].tensor, SKV_COMPRESS_1BIT, 0))
        return;
    OK(skv_init_many(store, exact, COUNT(exact), NULL));
    OK(skv_key_set_replace(store, exact[0].key));
    OK(skv_key_set_compression(store, exact[1].key, &none));
    OK(skv_push_many(store, exact, COUNT(exact), 0));
    for (size_t i = 0; i < COUNT(exact); i++)
        PULLS(runtime, store, exact[i].key, 257);

    HOLDS(decoded(runtime, store, exact[4].tensor), 257);
    OK(skv_key_set_compression(store, weight, &two_bits));
    HOLDS(decoded(runtime, store, exact[0].tensor), 4);
    OK(skv_key_set_compression(store, weight, NULL));
    HOLDS(decoded(runtime, store, exact[0].tensor), 1);
}

static void wrong_compression_is_refused(skv_runtime *runtime, skv_store *store)
{
    const struct {
        skv_compression compression;
        const char *cause;
    } cases[] = {{skv_compression_of((skv_compression_kind)5, 0), "kind"},
                 {skv_compression_of(SKV_COMPRESS_2BIT, 0), "threshold"},
                 {skv_compression_of(SKV_COMPRESS_2BIT, -1), "threshold"},
                 {skv_compression_of(SKV_COMPRESS_2BIT, 1e-60), "threshold"},
                 {skv_compression_of(SKV_COMPRESS_2BIT, 1e60), "threshold"},
                 {skv_compression_of(SKV_COMPRESS_1BIT, NAN), "threshold"},
                 {skv_compression_of(SKV_COMPRESS_FLOAT16, 0.5), "threshold"},
                 {{sizeof(skv_compression), SKV_COMPRESS_FLOAT16, 1, 0}, "flags"},
                 {{0, SKV_COMPRESS_FLOAT16, 0, 0}, "size"}};
    if (!start_compressing(store, VECTOR(runtime, 0), SKV_COMPRESS_2BIT, 2))
        return;
    for (size_t i = 0; i < COUNT(cases); i++) {
        INVALID(skv_store_set_compression(store, &cases[i].compression));
        ERROR_MENTIONS(cases[i].cause);
        INVALID(skv_key_set_compression(store, weight, &cases[i].compression));
    }
    INVALID(skv_store_set_compression(NULL, NULL));
    FAILS(SKV_ERR_NOT_FOUND, skv_key_set_compression(store, skv_key_int(0), NULL));
    HOLDS(decoded(runtime, store, VECTOR(runtime, 3)), 2);
}

static void a_key_refuses_a_kind_that_is_not_for_it(skv_runtime *runtime, skv_store *store)
{
    const struct {
        skv_tensor *value;
        skv_compression_kind kind;
        const char *cause;
    } cases[] = {{VECTOR_OF(runtime, SKV_FLOAT64, 0), SKV_COMPRESS_BFLOAT16, "float64"},
                 {VECTOR_OF(runtime, SKV_BFLOAT16, 0), SKV_COMPRESS_FLOAT16, "float32"},
                 {VECTOR_OF(runtime, SKV_INT32, 0), SKV_COMPRESS_1BIT, "int32"},
                 {new_sparse(runtime, SKV_FLOAT32, SHAPE(4)), SKV_COMPRESS_1BIT, "dense"}};
    for (size_t i = 0; i < COUNT(cases) && can_compress(store); i++) {
        skv_compression compression = skv_compression_of(cases[i].kind, 0);
        OK(skv_init(store, weight, cases[i].value, NULL));
        CHECK(skv_key_set_compression(store, weight, &compression) != SKV_OK);
        ERROR_MENTIONS("key \"weight\"");
        ERROR_MENTIONS(cases[i].cause);
        OK(skv_delete(store, weight));
    }
}

/* ---- Bytes ---- */

static double bytes_of_a_round(skv_runtime *runtime, skv_store *store, skv_tensor *gradient,
                               bool pulls)
{
    OK(skv_barrier(store));
    uint64_t before = describe_runtime(runtime).bytes_sent;
    meet_other_ranks();
    OK(pulls ? skv_pushpull(store, weight, gradient, NULL, 0)
             : skv_push(store, weight, gradient, 0));
    OK(skv_barrier(store));
    return (double)(describe_runtime(runtime).bytes_sent - before);
}

/* Of two ranks, each pushes half of the key to the other, and replies with its own half. */
static void fewer_bytes_travel(skv_runtime *runtime)
{
    static const struct {
        skv_compression_kind kind;
        int push_bits;
        int reply_bits;
    } cases[] = {{SKV_COMPRESS_NONE, 32, 32},
                 {SKV_COMPRESS_BFLOAT16, 16, 16},
                 {SKV_COMPRESS_FLOAT16, 16, 16},
                 {SKV_COMPRESS_2BIT, 2, 32},
                 {SKV_COMPRESS_1BIT, 1, 32}};
    const int elements = 1 << 18;
    const double most_overhead = 4096;
    skv_store *store = open_store(runtime, "dist_sync", elements);
    skv_tensor *gradient = new_filled(runtime, elements, 1);
    OK(skv_init(store, weight, gradient, NULL));
    for (size_t i = 0; i < COUNT(cases) && can_compress(store); i++) {
        use_compression(store, cases[i].kind, cases[i].kind == SKV_COMPRESS_2BIT);
        for (int pulls = 0; pulls < 2; pulls++) {
            double payload = elements / 16.0 * (cases[i].push_bits + pulls * cases[i].reply_bits);
            double sent = bytes_of_a_round(runtime, store, gradient, pulls);
            if (sent < payload || sent > payload + most_overhead)
                FAIL("kind %d sent %.0f bytes for %.0f", (int)cases[i].kind, sent, payload);
        }
    }
    OK(skv_store_destroy(store));
}

SUITE(STORE_TEST(two_bits_send_one_step_of_the_residual, ALONE | RANKS(2)),
      STORE_TEST(one_bit_always_sends_one, ALONE),
      STORE_TEST(the_sum_of_a_list_is_quantised_once, ALONE),
      STORE_TEST(a_tiny_threshold_reaches_the_owners, RANKS(2)),
      STORE_TEST(what_is_decoded_and_kept_is_what_was_pushed, ALONE | RANKS(3)),
      STORE_TEST(residuals_end_with_their_compression_or_key, ALONE),
      STORE_TEST(a_nan_is_seen_and_does_not_stay, ALONE | RANKS(2)),
      STORE_TEST(each_push_is_rounded_and_summed_in_float32, ALONE | RANKS(3)),
      STORE_TEST(replicas_are_rounded_while_the_owner_is_exact, ALONE | RANKS(2)),
      STORE_TEST(a_graphs_replica_follows_the_compression, ALONE | NOT_ON_DEVICES),
      STORE_TEST(the_stores_compression_passes_over_other_keys, ALONE),
      STORE_TEST(wrong_compression_is_refused, ALONE),
      STORE_TEST(a_key_refuses_a_kind_that_is_not_for_it, ALONE),
      RUNTIME_TEST(fewer_bytes_travel, RANKS(2)))
