/* Bad files and bad calls are refused on every rank with their cause, and change nothing. */
#include "fuzzing.h"
#include "training.h"

#include "tests/random.h"

#include <stdlib.h>
#include <sys/stat.h>

static const skv_key weight = {"weight", 0};

/* A store, and a sound checkpoint from a step earlier, which every rank has. */
struct scene {
    struct training training;
    skv_store *store;
    struct blob file;
    struct blob snapshot;
};

static const char *spanning_type(void)
{
    return job_size() > 1 ? "dist_sync" : "local";
}

static struct scene begin_scene(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, spanning_type(), 32);
    struct scene scene = {{runtime, store, EVERY_RANK}, .store = store};
    start_training(scene.training, 1);
    OK(skv_save(store, PATH("sound"), SAVE_OPTIONS(.note = "epoch 1", .note_bytes = 8)));
    scene.file = read_file(PATH("sound"));
    train(scene.training, 1, 2);
    scene.snapshot = snapshot_of(store);
    return scene;
}

static void end_scene(struct scene scene)
{
    STILL_HOLDS(scene.store, scene.snapshot);
    train(scene.training, 2, 3);
    OK(skv_load(scene.store, PATH("sound"), NULL));
    free(scene.file.data);
    free(scene.snapshot.data);
}

static skv_status load_blob(skv_store *store, struct blob file)
{
    if (job_rank() == 0)
        write_file(PATH("bad"), file);
    return skv_load(store, PATH("bad"), NULL);
}

static struct blob copy_of(struct blob blob)
{
    struct blob copy = {0};
    append_to(&copy, blob.data, blob.length);
    return copy;
}

/* One process tries every byte of the first and last records, and a prime stride between. */
static size_t next_place_in(struct blob file, size_t place)
{
    if (job_size() > 1)
        return place + 499;
    return place + (place < 256 || place + 256 > file.length ? 1 : 13);
}

static void truncated_and_corrupt_files_are_refused(skv_runtime *runtime)
{
    struct scene scene = begin_scene(runtime);
    for (size_t at = 0; at < scene.file.length; at = next_place_in(scene.file, at)) {
        set_context("byte %zu", at);
        INVALID(load_blob(scene.store, (struct blob){scene.file.data, at}));
        ERROR_MENTIONS("is truncated");
        scene.file.data[at] ^= (char)(1 << at % 8);
        INVALID(load_blob(scene.store, scene.file));
        ERROR_MENTIONS(at < 8 ? "is not a StarKV checkpoint" : "is corrupt");
        scene.file.data[at] ^= (char)(1 << at % 8);
    }
    end_scene(scene);
}

static size_t record_at(struct blob file, int number)
{
    size_t offset = PREAMBLE_BYTES;
    for (int i = 0; offset && i < number; i++)
        offset = next_record(file, offset);
    return offset;
}

/* The first's bytes up to `end`, and the second's from `start` on. */
static struct blob splice(struct blob first, size_t end, struct blob second, size_t start)
{
    struct blob spliced = copy_of((struct blob){first.data, end});
    append_to(&spliced, second.data + start, second.length - start);
    return spliced;
}

/* Takes over the file. */
static void check_refused(skv_store *store, struct blob file, skv_status status, const char *cause)
{
    set_context("%s", cause);
    FAILS(status, load_blob(store, file));
    ERROR_MENTIONS(cause);
    free(file.data);
}

static struct blob resealed(struct blob file)
{
    reseal(file);
    return file;
}

/* With the first `from` changed, and sound checksums. */
static struct blob edited(struct blob file, const char *from, const char *to)
{
    struct blob copy = copy_of(file);
    char *found = memmem(copy.data, copy.length, from, strlen(from));
    CHECK(found);
    memcpy(found, to, strlen(from));
    return resealed(copy);
}

static void rearranged_and_newer_files_are_refused(skv_runtime *runtime)
{
    struct scene scene = begin_scene(runtime);
    skv_store *store = scene.store;
    struct blob file = scene.file;
    struct blob later = read_file(PATH("snapshot"));
    size_t third = record_at(file, 3);
    size_t fourth = record_at(file, 4);
    size_t end = file.length - HEAD_BYTES;
    const skv_status invalid = SKV_ERR_INVALID;
    check_refused(store, splice(file, third, file, fourth), invalid, "records missing");
    check_refused(store, splice(file, third, later, record_at(later, 3)), invalid, "mixes two");
    check_refused(store, splice(file, file.length, file, 0), invalid, "bytes after its end");
    check_refused(store, resealed(splice(file, record_at(file, 2), file, third)), invalid,
                  "does not come next");
    check_refused(store, resealed(splice(file, fourth, file, third)), invalid,
                  "does not come next");
    check_refused(store, resealed(splice(file, third, file, end)), invalid, "lacks data of key");
    check_refused(store, edited(file, "NOTE", "DATA"), invalid, "its tag is wrong");
    check_refused(store, edited(file, "beta2", "beta1"), invalid, "a field is missing");
    check_refused(store, splice(file, 4, file, 5), invalid, "copied as text");
    check_refused(store, edited(file, "\x89S", "\x1f\x8b"), invalid, "gzip file");
    check_refused(store, edited(file, "\x89SKV", "PK\3\4"), invalid, "zip file");

    const skv_status newer = SKV_ERR_UNSUPPORTED;
    check_refused(store, edited(file, "\n\x01", "\n\x02"), newer, "format version 2");
    check_refused(store, edited(file, "Adam", "Lion"), newer, "optimizer \"Lion\"");
    check_refused(store, edited(file, "beta2", "beta3"), newer, "setting \"beta3\"");
    check_refused(store, edited(file, "2bit", "4bit"), newer, "compression \"4bit\"");
    check_refused(store, edited(file, "float64", "float80"), newer, "element type \"float80\"");
    check_refused(store, edited(file, "exp_avg_sq", "exp_avg_cu"), newer, "array \"exp_avg_cu\"");
    free(later.data);
    end_scene(scene);
}

/* Only a key may leave a group of settings out. A store's bare ones are three of 24 bytes each. */
static void a_file_without_the_stores_settings_is_refused(skv_runtime *runtime)
{
    static const char *const kinds[] = {"replace", "sum", "none"};
    skv_store *store = open_store(runtime, spanning_type(), 0);
    OK(skv_init(store, weight, VECTOR(runtime, 1), NULL));
    OK(skv_save(store, PATH("sound"), NULL));
    struct blob sound = read_file(PATH("sound"));
    OK(skv_overwrite(store, weight, VECTOR(runtime, 2), 0));
    for (size_t i = 0; i < COUNT(kinds); i++) {
        struct blob file = copy_of(sound);
        char *group = file.data + PREAMBLE_BYTES + HEAD_BYTES + 8 + 24 * i;
        CHECK(strcmp(group + 8, kinds[i]) == 0);
        memset(group, 0, 24);
        check_refused(store, resealed(file), SKV_ERR_INVALID, "a field is missing");
    }
    PULLS(runtime, store, weight, 2);
    free(sound.data);
}

static void what_is_no_checkpoint_is_named(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, spanning_type(), 0);
    OK(skv_init(store, weight, VECTOR(runtime, 1), NULL));
    OK(skv_export_safetensors(store, PATH("exported"), NULL));
    INVALID(skv_load(store, PATH("exported"), NULL));
    ERROR_MENTIONS("looks like a safetensors file");
    FAILS(SKV_ERR_NOT_FOUND, skv_load(store, PATH("missing"), NULL));
    ERROR_MENTIONS("missing");
    CHECK(job_rank() != 0 || mkfifo(PATH("pipe"), 0600) == 0);
    INVALID(skv_load(store, PATH("pipe"), NULL));
    INVALID(skv_load(store, job_folder(), NULL));
    ERROR_MENTIONS("not a regular file");
    FAILS(SKV_ERR_SYSTEM, skv_save(store, PATH("pipe"), NULL));
    FAILS(SKV_ERR_SYSTEM, skv_save(store, job_folder(), NULL));
    FAILS(SKV_ERR_SYSTEM, skv_save(store, PATH("missing/file"), NULL));
    ERROR_MENTIONS("missing/file");
    INVALID(skv_save(store, NULL, NULL));
    INVALID(skv_load(store, "", NULL));
    INVALID(skv_save(NULL, PATH("saved"), NULL));
    INVALID(skv_save(store, PATH("saved"), SAVE_OPTIONS(.note_bytes = is_last_rank())));
    INVALID(skv_load(store, PATH("saved"), LOAD_OPTIONS(.flags = 4)));
    PULLS(runtime, store, weight, 1);
}

static void check_mismatch(skv_store *store, const skv_load_options *options, const char *cause)
{
    set_context("%s", cause);
    struct blob snapshot = snapshot_of(store);
    FAILS(SKV_ERR_MISMATCH, skv_load(store, PATH("saved"), options));
    ERROR_MENTIONS(cause);
    STILL_HOLDS(store, snapshot);
    free(snapshot.data);
}

static void check_other_key(skv_store *store, skv_key key, skv_tensor *value, const char *cause)
{
    OK(skv_init(store, key, value, NULL));
    check_mismatch(store, NULL, cause);
    OK(skv_delete(store, key));
}

static void a_checkpoint_of_another_model_is_refused(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, spanning_type(), 0);
    use_optimizer(store, skv_adam(0.1));
    OK(skv_init(store, skv_key_int(0), VECTOR(runtime, 1), NULL));
    OK(skv_init(store, weight, VECTOR(runtime, 1, 2), NULL));
    OK(skv_save(store, PATH("saved"), SAVE_OPTIONS(.note = "epoch 1", .note_bytes = 8)));
    OK(skv_overwrite(store, skv_key_int(0), VECTOR(runtime, 5), 0));

    char note[7];
    size_t needed = 0;
    check_mismatch(store, LOAD_OPTIONS(.note = note, .note_room = 7, .note_bytes = &needed),
                   "note has 8 bytes");
    EQUAL(needed, 8);
    check_other_key(store, skv_key_int(1), VECTOR(runtime, 1), "the store has key 1");
    use_optimizer(store, skv_sgd(0.1));
    check_mismatch(store, NULL, "has SGD, but had Adam");
    use_optimizer(store, skv_adam(0.1));
    OK(skv_key_set_replace(store, weight));
    check_mismatch(store, NULL, "key \"weight\" has no optimizer");

    OK(skv_delete(store, weight));
    check_mismatch(store, NULL, "the checkpoint has key \"weight\"");
    check_other_key(store, weight, VECTOR(runtime, 1, 2, 3), "(3), but float32 (2)");
    check_other_key(store, weight, VECTOR_OF(runtime, SKV_FLOAT64, 1, 2), "is float64");
    check_other_key(store, weight, new_sparse(runtime, SKV_FLOAT32, SHAPE(2)), "row-sparse");
    OK(skv_delete(store, skv_key_int(0)));
    check_mismatch(store, LOAD_OPTIONS(.flags = SKV_LOAD_COMMON_KEYS), "no key in common");
}

static void a_load_that_fails_late_leaves_the_names_free(skv_runtime *runtime)
{
    struct scene scene = begin_scene(runtime);
    struct training other = {runtime, open_store(runtime, spanning_type(), 32), EVERY_RANK};
    INVALID(load_blob(other.store, (struct blob){scene.file.data, scene.file.length - 1}));
    EQUAL(count_keys(other.store), 0);
    start_training(other, 2);
    STILL_HOLDS(other.store, scene.snapshot);
    end_scene(scene);
}

static void one_ranks_objection_reaches_all(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    OK(skv_init(store, weight, VECTOR(runtime, 1), NULL));
    OK(skv_save(store, PATH("saved"), NULL));

    if (is_last_rank())
        OK(skv_accumulate(store, weight, VECTOR(runtime, 1), 0));
    FAILS(SKV_ERR_STATE, skv_save(store, PATH("refused"), NULL));
    ERROR_MENTIONS("accumulated sum");
    OK(skv_drop_accumulated(store, weight));

    OK(skv_step_begin(store));
    FAILS(SKV_ERR_STATE, skv_save(store, PATH("refused"), NULL));
    FAILS(SKV_ERR_STATE, skv_load(store, PATH("saved"), NULL));
    ERROR_MENTIONS("a step is open");
    OK(skv_step_commit(store, NULL));

    FAILS(SKV_ERR_MISMATCH, is_last_rank() ? skv_load(store, PATH("saved"), NULL)
                                           : skv_save(store, PATH("refused"), NULL));
    ERROR_MENTIONS("calls skv_load");
    FAILS(SKV_ERR_MISMATCH, skv_load(store, PATH("saved"), LOAD_OPTIONS(.flags = is_last_rank())));

    if (is_last_rank())
        use_optimizer(store, skv_sgd(1));
    FAILS(SKV_ERR_MISMATCH, skv_save(store, PATH("refused"), NULL));
    ERROR_MENTIONS("SGD");
    CHECK(!file_exists(PATH("refused")));
    PULLS(runtime, store, weight, 1);
}

static void a_rank_that_has_left_fails_a_save(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    OK(skv_init(store, weight, VECTOR(runtime, 1), NULL));
    if (!is_last_rank()) {
        FAILS(SKV_ERR_STATE, skv_save(store, PATH("saved"), NULL));
        ERROR_MENTIONS("has left");
    }
    OK(skv_leave(store));
    OK(skv_save(store, PATH("saved"), NULL));
}

static void check_not_exported(skv_store *store, skv_key key, skv_tensor *value, const char *cause)
{
    OK(skv_init(store, key, value, NULL));
    FAILS(SKV_ERR_UNSUPPORTED, skv_export_safetensors(store, PATH("refused"), NULL));
    ERROR_MENTIONS(cause);
    OK(skv_delete(store, key));
}

static void what_safetensors_cannot_hold_is_refused(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, spanning_type(), 0);
    skv_tensor *one = VECTOR(runtime, 1);
    skv_tensor *table = new_sparse(runtime, SKV_FLOAT32, SHAPE(INT64_C(1) << 58, 1));
    skv_key_options drawn = {.size = sizeof drawn, .scale = 1, .initializer = SKV_INIT_NORMAL};
    OK(skv_init(store, skv_key_int(3), table, NULL));
    check_not_exported(store, skv_key_str("3.ids"), one, "would both give");
    check_not_exported(store, skv_key_str("__metadata__"), one, "reserves");
    check_not_exported(store, skv_key_str("caf\xe9"), one, "not UTF-8");
    FAILS(SKV_ERR_NOT_FOUND,
          skv_export_safetensors(store, PATH("refused"),
                                 EXPORT_OPTIONS(.keys = &weight, .key_count = 1)));
    INVALID(skv_export_safetensors(store, PATH("refused"), EXPORT_OPTIONS(.dtype = SKV_INT32)));
    FAILS(SKV_ERR_SYSTEM, skv_export_safetensors(store, PATH("refused"),
                                                 EXPORT_OPTIONS(.flags = SKV_EXPORT_ALL_ROWS)));
    OK(skv_init(store, weight, table, &drawn));
    INVALID(skv_export_safetensors(store, PATH("refused"), NULL));
    ERROR_MENTIONS("has an initializer");
    CHECK(!file_exists(PATH("refused")));
}

/* Half of the changes go to the catalog or a record's first fields, where most decisions are. */
static void mutate(struct random *random, struct blob file)
{
    static const int64_t edges[] = {
        0, 1, 2, 3, 8, -1, -2, INT32_MAX, INT64_C(1) << 32, INT64_C(1) << 60, INT64_MAX, INT64_MIN};
    size_t at = random_bits(random) % file.length;
    if (one_in(random, 3))
        at %= record_at(file, 1) + 1;
    else if (one_in(random, 2))
        at = record_at(file, random_below(random, 40)) + HEAD_BYTES + 8 * random_below(random, 6);
    if (at + 16 > file.length)
        return;
    int64_t field;
    memcpy(&field, file.data + at / 8 * 8, sizeof field);
    if (one_in(random, 2))
        field = RANDOM_ITEM(random, edges);
    else
        field ^= (int64_t)(UINT64_C(1) << random_below(random, one_in(random, 2) ? 4 : 64));
    memcpy(file.data + at / 8 * 8, &field, sizeof field);
}

static void mutated_files_are_refused_or_loaded_whole(skv_runtime *runtime)
{
    struct scene scene = begin_scene(runtime);
    long first = number_from_environment("STARKV_TEST_SEED", 0);
    long count = job_size() > 1 ? 40 : 600;
    long accepted = 0;
    for (long seed = first; seed < first + count; seed++) {
        set_context("seed %ld", seed);
        struct random random = {(uint64_t)seed};
        struct blob file = copy_of(scene.file);
        do
            mutate(&random, file);
        while (one_in(&random, 2));
        reseal(file);
        if (try_file(runtime, spanning_type(), PATH("tried"), file))
            accepted++;
        else
            CHECK(load_blob(scene.store, file) != SKV_OK);
        free(file.data);
    }
    CHECK(accepted > 0 && accepted < count);
    end_scene(scene);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(truncated_and_corrupt_files_are_refused, ALONE | RANKS(2)),
        RUNTIME_TEST(rearranged_and_newer_files_are_refused, RANKS(2)),
        RUNTIME_TEST(a_file_without_the_stores_settings_is_refused, ALONE | RANKS(2)),
        RUNTIME_TEST(what_is_no_checkpoint_is_named, ALONE | RANKS(2)),
        RUNTIME_TEST(a_checkpoint_of_another_model_is_refused, ALONE | RANKS(2)),
        RUNTIME_TEST(a_load_that_fails_late_leaves_the_names_free, RANKS(3)),
        RUNTIME_TEST(one_ranks_objection_reaches_all, RANKS(3)),
        RUNTIME_TEST(a_rank_that_has_left_fails_a_save, RANKS(3)),
        RUNTIME_TEST(what_safetensors_cannot_hold_is_refused, RANKS(2)),
        RUNTIME_TEST(mutated_files_are_refused_or_loaded_whole, ALONE | RANKS(2)),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
