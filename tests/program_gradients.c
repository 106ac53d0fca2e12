/* Generates the settings of gradient.h, and commits. */
#include "generator.h"

bool is_compression_for(skv_compression_kind kind, const struct layout *layout)
{
    if (kind == SKV_COMPRESS_BFLOAT16 || kind == SKV_COMPRESS_FLOAT16)
        return layout->dtype == SKV_FLOAT32;
    return kind == SKV_COMPRESS_NONE || (sum_type(layout->dtype) == SKV_FLOAT32 && !layout->sparse);
}

/* Half of the time, `operation` then names a key and not the store. */
static bool chooses_a_key(struct generator *generator, struct operation *operation)
{
    return one_in(&generator->random, 2) && choose_keys(generator, EXISTING, 1, &operation->key);
}

bool generate_gradient_options(struct generator *generator, struct operation *operation)
{
    static const double limits[] = {0, 0, 0.1, 0.75, 3};
    struct random *random = &generator->random;
    skv_gradient_options *options = &operation->settings.gradient;
    if (!one_in(random, 6)) {
        options->size = sizeof *options;
        options->mean = random_below(random, 3);
        options->clip_value = RANDOM_ITEM(random, limits);
    }
    return !chooses_a_key(generator, operation) || !is_integer_key(generator, operation->key);
}

bool generate_compression(struct generator *generator, struct operation *operation)
{
    static const double steps[] = {0.5, 0.1, 1e-7, 2};
    static const double decision_points[] = {0, 0, 0.5, -0.3};
    struct random *random = &generator->random;
    skv_compression_kind kind = (skv_compression_kind)random_below(random, SKV_COMPRESS_1BIT + 1);
    double threshold = kind == SKV_COMPRESS_2BIT   ? RANDOM_ITEM(random, steps)
                       : kind == SKV_COMPRESS_1BIT ? RANDOM_ITEM(random, decision_points)
                                                   : 0;
    if (kind != SKV_COMPRESS_NONE || one_in(random, 2))
        operation->settings.compression = skv_compression_of(kind, threshold);
    operation->refused = kind != SKV_COMPRESS_NONE && !generator->program->traits.compresses;
    if (chooses_a_key(generator, operation))
        operation->refused |= !is_compression_for(kind, layout_of_key(generator, operation->key));
    return !operation->refused || one_in(random, 4);
}

static bool step_has_a_float64_key(const struct generator *generator)
{
    for (int key = 0; key < KEYS; key++)
        if (generator->keys[key].in_step && layout_of_key(generator, key)->dtype == SKV_FLOAT64)
            return true;
    return false;
}

/* The norm's last bits depend on the order of its sum, and show in a float64 key that it clips.
 * Every rank's model must then be given the library's norm. */
void choose_commit_options(struct generator *generator, struct operation *operation)
{
    static const double limits[] = {0, 0.01, 1, 30, 1e9};
    struct random *random = &generator->random;
    skv_commit_options *options = &operation->commit;
    options->size = sizeof *options;
    options->skip = one_in(random, 6);
    if (one_in(random, 3))
        return;
    bool needs_norm = step_has_a_float64_key(generator);
    if (!needs_norm || !generator->absent_ranks)
        options->max_norm = RANDOM_ITEM(random, limits);
    /* Without this, a limit would fail the step if its norm were not finite. */
    options->skip_if_not_finite = options->max_norm != 0 || one_in(random, 2);
    operation->returns_norm = needs_norm || one_in(random, 2);
}
