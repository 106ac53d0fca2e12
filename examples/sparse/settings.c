#include "examples/sparse/settings.h"

#include "examples/common/options.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEFAULT_GENERATED_EXAMPLES = 100000,
    MAX_FACTORS = 128
};

static void complete_source(const char *program, struct data_source *source)
{
    if (!source->train_path != !source->test_path)
        usage_error(program, "give both --train and --test, or neither for generated data");
    if (source->train_path && (source->generated_examples || source->write_prefix))
        usage_error(program, "--examples and --write-data are for generated data, not for --train");
    if (!source->generated_examples)
        source->generated_examples = DEFAULT_GENERATED_EXAMPLES;
}

void settings_parse(struct settings *settings, int argc, char **argv)
{
    struct data_source *source = &settings->source;
    settings->store = "dist_sync";
    settings->epochs = 4;
    settings->batch = 512;
    settings->seed = 1;
    const struct option_spec options[] = {
        {"train", "FILE", "LIBSVM text or gzip; with " RANK_PLACEHOLDER ", a file for each rank",
         .text = &source->train_path},
        {"test", "FILE", "the same, to evaluate on", .text = &source->test_path},
        {"examples", "N", "without files, generate N to train on (default: 100000)",
         .integer = &source->generated_examples, .min = 1, .max = 1e10},
        {"write-data", "PREFIX", "save the generated data as PREFIX.train and PREFIX.test",
         .text = &source->write_prefix},
        {"store", "TYPE", "the store's type, such as dist_async", .text = &settings->store},
        {"max-staleness", "N", "steps that a rank of dist_async may be ahead (default: any)",
         .integer = &settings->max_staleness, .min = 1, .max = 1e9},
        {"epochs", "N", "passes over the data", .integer = &settings->epochs, .min = 1, .max = 1e6},
        {"batch", "N", "examples in a step, over all ranks", .integer = &settings->batch, .min = 1,
         .max = 1e7},
        {"seed", "N", "seeds the order of examples and any random weights",
         .integer = &settings->seed, .min = 0, .max = 1e12},
        {"learning-rate", "RATE", "AdaGrad's rate for the bias and the weights",
         .number = &settings->weights.learning_rate, .min = 0, .max = 1e3},
        {"weight-decay", "D", "the L2 penalty on a weight, in each step that uses it",
         .number = &settings->weights.weight_decay, .min = 0, .max = 1e6},
        RUN_OPTIONS(&settings->run),
        /* For a model without factors, the table ends here. */
        {settings->factor_count ? "factors" : NULL, "N", "factors of each feature",
         .integer = &settings->factor_count, .min = 1, .max = MAX_FACTORS},
        {"factor-rate", "RATE", "AdaGrad's rate for the factors",
         .number = &settings->factors.learning_rate, .min = 0, .max = 1e3},
        {"factor-decay", "D", "the same on a factor, times the step's examples",
         .number = &settings->factors.weight_decay, .min = 0, .max = 1e6},
        {"by-hand", NULL, "pull and push in a loop, with no graph", .flag = &settings->by_hand},
        {0},
    };
    options_parse(settings->program, settings->summary, options, argc, argv);
    complete_source(settings->program, source);
    const int64_t compression = settings->run.compression;
    if (compression == SKV_COMPRESS_2BIT || compression == SKV_COMPRESS_1BIT)
        usage_error(settings->program,
                    "--compression %s is for dense keys; use bfloat16 or float16",
                    compression_names[compression]);

    /* A checkpoint brings its own optimizers, which these options would seem to change. */
    char factors[128] = "";
    if (settings->factor_count)
        snprintf(factors, sizeof factors, " --batch %" PRId64 " --factor-rate %g --factor-decay %g",
                 settings->batch, settings->factors.learning_rate, settings->factors.weight_decay);
    run_identify(&settings->run, "%s --seed %" PRId64 " --learning-rate %g --weight-decay %g%s",
                 settings->program, settings->seed, settings->weights.learning_rate,
                 settings->weights.weight_decay, factors);
}
