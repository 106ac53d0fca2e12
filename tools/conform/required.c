#include "tools/conform/checks.h"

#include "examples/common/random.h"
#include "examples/common/timing.h"

#include <stdio.h>

static const skv_key key = {"weight", 0};

void check_broadcast(struct trial *trial)
{
    for (int root = 0; root < trial->ranks; root++) {
        char what[64];
        snprintf(what, sizeof what, "a broadcast from rank %d", root);
        skv_tensor *value = new_value(trial, SMALL, of_this_rank(trial, 2 * root));
        skv_tensor *out = new_output(trial, SMALL);
        attempt(trial, skv_broadcast(trial->store, key, value, out, root, 0));
        value = new_value(trial, SMALL, of_this_rank(trial, 2 * root + 1));
        attempt(trial, skv_broadcast(trial->store, key, value, NULL, root, 0));
        expect(trial, what, out, of_rank(2 * root, root));
        expect(trial, what, value, of_rank(2 * root + 1, root));
    }
}

void check_sum(struct trial *trial)
{
    if (!needs(trial, "sum"))
        return;
    init_key(trial, key, SMALL, 0);
    expect(trial, "the first sum", pushpull(trial, key, SMALL, 1), of_all_ranks(trial, 1));
    expect(trial, "the second sum", pushpull(trial, key, SMALL, 2), of_all_ranks(trial, 2));
}

void check_types(struct trial *trial)
{
    /* Rank 0 adds the offset, which is more than float32 can carry. */
    static const struct {
        skv_dtype dtype;
        double offset;
        double tolerance;
    } types[] = {{SKV_FLOAT64, 0x1p40, 0},
                 {SKV_INT32, 0x1p30, 0},
                 {SKV_INT64, 0x1p40, 0},
                 {SKV_FLOAT16, 0, 0x1p-11},
                 {SKV_BFLOAT16, 0, 0x1p-8}};
    for (int i = 0; i < (int)COUNT(types); i++) {
        const skv_key typed = skv_key_str(skv_dtype_name(types[i].dtype));
        struct numbers own = of_this_rank(trial, i);
        struct numbers first = of_rank(i, 0);
        struct numbers total = of_all_ranks(trial, i);
        first.offset = total.offset = types[i].offset;
        skv_tensor *value = new_typed(trial, types[i].dtype, SMALL, trial->rank == 0 ? first : own);
        skv_tensor *out = new_output(trial, SMALL);
        char what[64];
        snprintf(what, sizeof what, "a broadcast of %s", typed.name);
        attempt(trial, skv_broadcast(trial->store, typed, value, out, 0, 0));
        expect(trial, what, out, first);
        if (!can(trial, "sum"))
            continue;
        snprintf(what, sizeof what, "a sum of %s", typed.name);
        attempt(trial, skv_pushpull(trial->store, typed, value, out, 0));
        expect_about(trial, what, out, total, types[i].tolerance);
    }
}

void check_sizes(struct trial *trial)
{
    /* The last has several slices, and a short one at the end. */
    static const int64_t sizes[] = {0, 1, 4099, 300007};
    for (int i = 0; i < (int)COUNT(sizes); i++) {
        skv_tensor *value = new_value(trial, sizes[i], of_this_rank(trial, i));
        attempt(trial, skv_broadcast(trial->store, skv_key_int(i), value, NULL, 0, 0));
        expect(trial, "a broadcast", value, of_rank(i, 0));
        if (can(trial, "sum"))
            expect(trial, "a sum", pushpull(trial, skv_key_int(i), sizes[i], 10 + i),
                   of_all_ranks(trial, 10 + i));
    }
}

void check_keys(struct trial *trial)
{
    char long_names[2][SKV_MAX_KEY_LENGTH + 1] = {"", ""};
    memset(long_names[0], 'k', SKV_MAX_KEY_LENGTH);
    memset(long_names[1], 'k', SKV_MAX_KEY_LENGTH - 1);
    const struct {
        skv_key key;
        const char *what;
    } keys[] = {{skv_key_int(3), "key 3"},
                {skv_key_str("3"), "key \"3\""},
                {skv_key_int(0), "key 0"},
                {skv_key_int(-3), "key -3"},
                {skv_key_int(3 + (INT64_C(1) << 32)), "key 2^32 + 3"},
                {skv_key_str("a/b c%s\xc3\xa9"), "a key with punctuation and UTF-8"},
                {skv_key_str(long_names[0]), "a key of the greatest length"},
                {skv_key_str(long_names[1]), "a key one byte shorter than another"}};
    skv_tensor *outs[COUNT(keys)];
    for (int i = 0; i < (int)COUNT(keys); i++) {
        outs[i] = new_value(trial, SMALL, of_this_rank(trial, i));
        attempt(trial, skv_broadcast(trial->store, keys[i].key, outs[i], NULL, 0, 0));
    }
    for (int i = 0; i < (int)COUNT(keys); i++)
        expect(trial, keys[i].what, outs[i], of_rank(i, 0));
    for (int i = 0; i < (int)COUNT(keys) && can(trial, "pull"); i++)
        expect(trial, keys[i].what, pull(trial, keys[i].key, SMALL), of_rank(i, 0));
}

/* A back end that pairs up requests by their order, and has not asked for one order, gets sums of
 * different keys. The keys are of one size, so that this shows as a wrong result. */
void check_orders(struct trial *trial)
{
    enum {
        KEYS = 48,
        ELEMENTS = 2000,
        ROUNDS = 4
    };
    if (!needs(trial, "sum"))
        return;
    for (int i = 0; i < KEYS; i++)
        init_key(trial, skv_key_int(i), ELEMENTS, 0);
    struct random random = {(uint64_t)trial->rank};
    for (int round = 0; round < ROUNDS; round++) {
        skv_tensor *values[KEYS];
        size_t order[KEYS];
        random_permutation(&random, order, KEYS);
        for (int i = 0; i < KEYS; i++)
            values[i] = new_value(trial, ELEMENTS, of_this_rank(trial, round * KEYS + i));
        for (int i = 0; i < KEYS; i++)
            attempt(trial, skv_pushpull(trial->store, skv_key_int((int64_t)order[i]),
                                        values[order[i]], NULL, round % 2 ? i : 0));
        for (int i = 0; i < KEYS; i++)
            expect(trial, "a sum among keys that the ranks push in different orders", values[i],
                   of_all_ranks(trial, round * KEYS + i));
    }
}

/* The last rank is late, so a request that ends before all inputs have come is wrong. */
void check_rounds(struct trial *trial)
{
    enum {
        ROUNDS = 20,
        LATENESS_MS = 20
    };
    if (!needs(trial, "sum"))
        return;
    init_key(trial, key, SMALL, 0);
    if (trial->rank == trial->ranks - 1)
        sleep_ms(LATENESS_MS);
    skv_tensor *outs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        outs[round] = pushpull(trial, key, SMALL, round);
    for (int round = ROUNDS - 1; round >= 0; round--)
        expect(trial, "one of many sums of a key with no wait between them", outs[round],
               of_all_ranks(trial, round));
}

void check_absence(struct trial *trial)
{
    if (!needs(trial, "sum"))
        return;
    init_key(trial, key, SMALL, 0);
    const int last = trial->ranks - 1;
    skv_tensor *value = new_value(trial, SMALL, of_this_rank(trial, 1));
    skv_tensor *out = new_output(trial, SMALL);
    attempt(trial,
            skv_pushpull(trial->store, key, trial->rank == last ? value : SKV_NO_GRADIENT, out, 0));
    expect(trial, "a sum for which one rank has a gradient", out, of_rank(1, last));
}

void check_mean(struct trial *trial)
{
    if (!needs(trial, "sum"))
        return;
    struct numbers mean = of_all_ranks(trial, 1);
    mean.factor = 1.0 / trial->ranks;
    mean.limit = can(trial, "clipping") ? 9 : 0;
    const skv_gradient_options options = {sizeof options, .mean = true, .clip_value = mean.limit};
    init_key(trial, key, SMALL, 0);
    attempt(trial, skv_store_set_gradient_options(trial->store, &options));
    expect_about(trial, "a mean", pushpull(trial, key, SMALL, 1), mean, 1e-4);
}

/* Two stores of the type share nothing. */
void check_stores(struct trial *trial)
{
    skv_store *stores[] = {trial->store, open_store(trial)};
    skv_tensor *values[COUNT(stores)];
    for (int i = 0; i < (int)COUNT(stores); i++) {
        values[i] = new_value(trial, SMALL, of_this_rank(trial, i));
        attempt(trial, skv_broadcast(stores[i], key, values[i], NULL, 0, 0));
    }
    for (int i = 0; i < (int)COUNT(stores); i++)
        expect(trial, "a broadcast in one of two stores", values[i], of_rank(i, 0));
    close_store(trial, stores[1]);
    if (can(trial, "pull"))
        expect(trial, "a pull of a key that a second store also had", pull(trial, key, SMALL),
               of_rank(0, 0));
    attempt(trial, skv_broadcast(trial->store, key, values[1], values[0], 0, 0));
    expect(trial, "a broadcast after the end of a second store", values[0], of_rank(1, 0));
}
