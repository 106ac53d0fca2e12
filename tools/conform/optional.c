#include "tools/conform/checks.h"

#include "examples/common/timing.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* A back end may order an optimizer's arithmetic in its own way. */
#define UPDATE_TOLERANCE 1e-4

static const skv_key key = {"weight", 0};

void check_pull(struct trial *trial)
{
    if (!needs(trial, "pull"))
        return;
    init_key(trial, key, SMALL, 0);
    for (int i = 0; i <= trial->rank; i++)
        expect(trial, "a pull after an init", pull(trial, key, SMALL), of_rank(0, 0));
    skv_tensor *value = new_value(trial, SMALL, of_this_rank(trial, 1));
    attempt(trial, skv_overwrite(trial->store, key, value, 0));
    expect(trial, "a pull after an overwrite", pull(trial, key, SMALL), of_rank(1, 0));
    if (!can(trial, "sum"))
        return;
    value = new_value(trial, SMALL, of_this_rank(trial, 2));
    attempt(trial, skv_push(trial->store, key, value, 0));
    expect(trial, "a pull after a push", pull(trial, key, SMALL), of_all_ranks(trial, 2));
}

void check_delete(struct trial *trial)
{
    for (int life = 1; life <= 3; life++) {
        const int64_t count = (int64_t)life * SMALL;
        skv_tensor *value = new_value(trial, count, of_this_rank(trial, life));
        attempt(trial, skv_broadcast(trial->store, key, value, NULL, 0, 0));
        const char *what = "a key that was deleted and made again with another size";
        expect(trial, what, value, of_rank(life, 0));
        if (can(trial, "pull"))
            expect(trial, what, pull(trial, key, count), of_rank(life, 0));
        attempt(trial, skv_delete(trial->store, key));
    }
}

/* The last rank begins its sleep after a sum, and so after every rank has read its clock. */
void check_barrier(struct trial *trial)
{
    const double lateness_ms = 100;
    if (!needs(trial, "barrier"))
        return;
    const bool is_timed = trial->ranks > 1 && can(trial, "sum");
    const double start = wall_ms();
    if (is_timed) {
        init_key(trial, key, SMALL, 0);
        attempt(trial, skv_wait_read(pushpull(trial, key, SMALL, 1)));
        if (trial->rank == trial->ranks - 1)
            sleep_ms(lateness_ms);
    }
    /* With room for the clocks of two hosts to differ in rate. */
    if (attempt(trial, skv_barrier(trial->store)) && is_timed &&
        wall_ms() - start < 0.9 * lateness_ms)
        attempt(trial,
                skv_fail(WRONG, "a barrier ended before rank %d reached it", trial->ranks - 1));
    attempt(trial, skv_barrier(trial->store));
}

/* ---- Optimizers, beside a built-in store of one process that gets the totals ---- */

struct training {
    struct trial *trial;
    skv_store *model;
    int steps;
};

static struct training begin_training(struct trial *trial)
{
    struct training training = {trial, NULL, 0};
    attempt(trial, skv_store_create(trial->runtime, "local", NULL, &training.model));
    attempt(trial, skv_init(training.model, key, new_value(trial, SMALL, of_rank(0, 0)), NULL));
    init_key(trial, key, SMALL, 0);
    return training;
}

/* False if the store refuses that optimizer. */
static bool install(struct training *training, const skv_optimizer *optimizer)
{
    struct trial *trial = training->trial;
    skv_status status = skv_store_set_optimizer(trial->store, optimizer);
    return status != SKV_ERR_UNSUPPORTED && attempt(trial, status) &&
           attempt(trial, skv_store_set_optimizer(training->model, optimizer));
}

static void train(struct training *training, const char *name, const char *when)
{
    struct trial *trial = training->trial;
    char what[128];
    snprintf(what, sizeof what, "an update by %s %s", name, when);
    for (int i = 0; i < 2; i++) {
        const int seed = ++training->steps;
        skv_tensor *expected = new_value(trial, SMALL, of_all_ranks(trial, seed));
        attempt(trial, skv_pushpull(training->model, key, expected, NULL, 0));
        expect_alike(trial, what, pushpull(trial, key, SMALL, seed), expected, UPDATE_TOLERANCE);
    }
}

struct variant {
    const char *name;
    skv_optimizer (*make)(double learning_rate);
    double momentum;
    uint32_t flags;
};

static const struct variant variants[] = {
    {"SGD with momentum", skv_sgd, 0.5, 0},
    {"SGD with Nesterov momentum", skv_sgd, 0.5, SKV_OPTIMIZER_NESTEROV},
    {"Adam", skv_adam, 0, 0},
    {"AdamW", skv_adamw, 0, 0},
    {"AdaGrad", skv_adagrad, 0, 0},
    {"RMSProp with momentum", skv_rmsprop, 0.5, 0},
    {"centered RMSProp", skv_rmsprop, 0, SKV_OPTIMIZER_CENTERED},
    {"FTRL", skv_ftrl, 0, 0},
};

static skv_optimizer optimizer_of(const struct variant *variant)
{
    skv_optimizer optimizer = variant->make(0.125);
    optimizer.momentum = variant->momentum;
    optimizer.flags = variant->flags;
    optimizer.gradient_scale = 0.25;
    optimizer.weight_decay = 0.0625;
    return optimizer;
}

void check_optimizers(struct trial *trial)
{
    if (!needs(trial, "sum") || !needs(trial, "optimizer"))
        return;
    struct training training = begin_training(trial);
    for (const struct variant *variant = variants; variant < variants + COUNT(variants);
         variant++) {
        const skv_optimizer optimizer = optimizer_of(variant);
        if (!install(&training, &optimizer))
            continue;
        train(&training, variant->name, "from fresh state");
        attempt(trial, skv_store_set_learning_rate(trial->store, 0.25));
        attempt(trial, skv_store_set_learning_rate(training.model, 0.25));
        train(&training, variant->name, "after a change of the learning rate");

        skv_tensor *value = new_value(trial, SMALL, of_rank(100, 0));
        attempt(trial, skv_overwrite(trial->store, key, value, 0));
        attempt(trial, skv_overwrite(training.model, key, value, 0));
        train(&training, variant->name, "after an overwrite, which keeps its state");
        install(&training, &optimizer);
        train(&training, variant->name, "after it was installed again, which resets its state");
    }
}

/* ---- Checkpoints ---- */

/* Null if the store takes none. */
static const struct variant *install_any(struct training *training)
{
    for (size_t i = 0; i < COUNT(variants) && can(training->trial, "sum"); i++) {
        const skv_optimizer optimizer = optimizer_of(&variants[i]);
        if (install(training, &optimizer))
            return &variants[i];
    }
    return NULL;
}

/* As after a restart: another store, with the key at another value and the same optimizer. */
static void replace_store(struct trial *trial, const struct variant *variant)
{
    close_store(trial, trial->store);
    trial->store = open_store(trial);
    init_key(trial, key, SMALL, 100);
    if (variant) {
        const skv_optimizer optimizer = optimizer_of(variant);
        attempt(trial, skv_store_set_optimizer(trial->store, &optimizer));
    }
}

static void save_and_resume(struct trial *trial, const char *path)
{
    struct training training = begin_training(trial);
    const struct variant *variant = install_any(&training);
    if (variant)
        train(&training, variant->name, "before a save");
    skv_status status = skv_load(trial->store, path, NULL);
    if (status == SKV_OK)
        attempt(trial, skv_fail(WRONG, "a load of a file that does not exist succeeded"));
    else if (status == SKV_ERR_TIMEOUT || status == SKV_ERR_COMMUNICATION)
        attempt(trial, status);
    attempt(trial, skv_save(trial->store, path, NULL));
    replace_store(trial, variant);
    attempt(trial, skv_load(trial->store, path, NULL));
    if (can(trial, "pull")) {
        skv_tensor *saved = new_output(trial, SMALL);
        attempt(trial, skv_pull(training.model, key, saved, 0));
        expect_alike(trial, "a pull after a load", pull(trial, key, SMALL), saved,
                     UPDATE_TOLERANCE);
    }
    if (variant)
        train(&training, variant->name, "after a load, which brings its state back");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void check_checkpoint(struct trial *trial)
{
    if (!needs(trial, "checkpoint"))
        return;
    const char *parent = getenv("TMPDIR");
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof "/saved"];
    snprintf(folder, sizeof folder, "%s/starkv-conform.XXXXXX",
             parent && *parent ? parent : "/tmp");
    const bool has_folder = trial->rank == 0 && mkdtemp(folder);
    if (trial->rank == 0 && !has_folder)
        attempt(trial, skv_fail(SKV_ERR_SYSTEM, "cannot make %s: %s", folder, strerror(errno)));
    snprintf(path, sizeof path, "%s/saved", folder);
    save_and_resume(trial, has_folder ? path : NULL);
    if (has_folder)
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
