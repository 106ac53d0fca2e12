/* Runs commands on one store, for the Python tests, which know what the sample holds.
 *
 *     sample TYPE {create | step | load FILE | save FILE | export MODE FILE}...
 *
 * format-1.skv was made by two ranks with: dist_sync create step step save format-1.skv */
#include "files.h"

#include <stdlib.h>

#define HUGE_TABLE SHAPE(INT64_C(1) << 40, 2)

static skv_runtime *runtime;
static skv_store *store;

static const char *const optimized[] = {"SGD", "Adam", "AdamW", "AdaGrad", "RMSProp", "FTRL"};

static void init(const char *name, skv_tensor *value)
{
    OK(skv_init(store, skv_key_str(name), value, NULL));
}

static void create_optimized_keys(void)
{
    skv_optimizer optimizers[] = {skv_sgd(0.125),     skv_adam(0.125),    skv_adamw(0.125),
                                  skv_adagrad(0.125), skv_rmsprop(0.125), skv_ftrl(0.125)};
    optimizers[0].momentum = optimizers[4].momentum = 0.5;
    optimizers[0].flags = SKV_OPTIMIZER_NESTEROV;
    optimizers[4].flags = SKV_OPTIMIZER_CENTERED;
    for (size_t i = 0; i < COUNT(optimized); i++) {
        init(optimized[i], VECTOR(runtime, 1, 1, 1));
        OK(skv_key_set_optimizer(store, skv_key_str(optimized[i]), &optimizers[i]));
    }
}

static void create_odd_keys(void)
{
    for (size_t i = 0; i < COUNT(all_dtypes); i++) {
        skv_tensor *value = new_zeros(runtime, all_dtypes[i], SHAPE(2, 3));
        set_elements(value, NUMBERS(1, -2, 3, -4, 5, -96));
        init(skv_dtype_name(all_dtypes[i]), value);
    }
    char longest[SKV_MAX_KEY_LENGTH + 1] = "";
    memset(longest, 1, SKV_MAX_KEY_LENGTH);
    init(longest, VECTOR(runtime, 1));
    init("\"a\\b\"/\n\t\x7f {caf\xc3\xa9 \xf0\x9f\x99\x82}", VECTOR_OF(runtime, SKV_FLOAT16, 2));
    OK(skv_init(store, skv_key_int(INT64_MIN), VECTOR(runtime, 3), NULL));
    init("scalar", new_dense(runtime, 0, NULL, NUMBERS(4)));
    init("empty", new_zeros(runtime, SKV_FLOAT32, SHAPE(0, 3)));
    init("no rows", new_sparse(runtime, SKV_FLOAT64, SHAPE(4, 2)));
}

static void create(void)
{
    skv_optimizer sgd = skv_sgd(0.125);
    sgd.momentum = 0.5;
    use_optimizer(store, sgd);
    use_gradient_options(store, false, 64);
    create_optimized_keys();
    create_odd_keys();
    init("master", VECTOR_OF(runtime, SKV_BFLOAT16, 256, 256, 256));
    init("coded", VECTOR(runtime, 1, 1, 1));
    skv_compression codes = skv_compression_of(SKV_COMPRESS_2BIT, 8);
    OK(skv_key_set_compression(store, skv_key_str("coded"), &codes));
    skv_gradient_options mean = {.size = sizeof mean, .mean = true};
    OK(skv_key_set_gradient_options(store, skv_key_str("coded"), &mean));
    OK(skv_key_set_replace(store, skv_key_str("int64")));

    init("table", new_sparse_rows(runtime, HUGE_TABLE, IDS(7), NUMBERS(1, 2)));
    skv_key_options drawn = {sizeof drawn, SKV_UNSLICED, 9, 0.5, .initializer = SKV_INIT_UNIFORM};
    OK(skv_init(store, skv_key_str("drawn"),
                new_sparse_rows(runtime, SHAPE(4, 2), IDS(2), NUMBERS(5, 6)), &drawn));
}

static void push_once(const char *name, skv_tensor *gradient)
{
    OK(skv_push(store, skv_key_str(name), skv_store_rank(store) == 0 ? gradient : SKV_NO_GRADIENT,
                0));
}

static void step(void)
{
    for (size_t i = 0; i < COUNT(optimized); i++)
        push_once(optimized[i], VECTOR(runtime, 0.5, 0.5, 0.5));
    push_once("master", VECTOR_OF(runtime, SKV_BFLOAT16, 0.5, 0.5, 0.5));
    push_once("table", new_sparse_rows(runtime, HUGE_TABLE, IDS(7, INT64_C(1) << 39),
                                       NUMBERS(0.5, 0.5, 0.5, 0.5)));
    OK(skv_push(store, skv_key_str("coded"), new_filled(runtime, 3, skv_store_rank(store) + 1), 0));
}

static void export(const char *mode, const char *path)
{
    const skv_key some[] = {skv_key_str("drawn"), skv_key_str("no rows"), skv_key_str("float64"),
                            skv_key_str("int32"), skv_key_str("drawn")};
    skv_export_options options = {.size = sizeof options, .flags = SKV_EXPORT_STORED_ROWS};
    if (strcmp(mode, "some") == 0)
        options = (skv_export_options){sizeof options, some, COUNT(some), SKV_FLOAT16,
                                       SKV_EXPORT_ALL_ROWS};
    OK(skv_export_safetensors(store, path, &options));
}

int main(int argc, char **argv)
{
    char note[16] = "epoch 2";
    size_t note_bytes = strlen(note);
    CHECK(argc > 1);
    runtime = start_runtime(1);
    store = open_store(runtime, argv[1], 8);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "create") == 0) {
            create();
        } else if (strcmp(argv[i], "step") == 0) {
            step();
        } else if (strcmp(argv[i], "load") == 0) {
            memset(note, 0, sizeof note);
            OK(skv_load(
                store, argv[++i],
                LOAD_OPTIONS(.note = note, .note_room = sizeof note, .note_bytes = &note_bytes)));
        } else if (strcmp(argv[i], "save") == 0) {
            OK(skv_save(store, argv[++i], SAVE_OPTIONS(.note = note, .note_bytes = note_bytes)));
        } else {
            CHECK(strcmp(argv[i], "export") == 0 && i + 2 < argc);
            export(argv[i + 1], argv[i + 2]);
            i += 2;
        }
    }
    OK(skv_runtime_destroy(runtime));
    return EXIT_SUCCESS;
}
