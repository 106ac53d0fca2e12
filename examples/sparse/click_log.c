#include "examples/sparse/click_log.h"

#include "examples/common/random.h"
#include "examples/common/try.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    FEATURES = 1000000,
    FIELDS = 12,
    INTERACTING_FIELDS = 4, /* the first ones */
    HIDDEN_FACTORS = 2
};

static const double field_sizes[FIELDS] = {24, 40, 100, 300, 3, 7, 50, 1e3, 5e3, 2e4, 1e5, 1e6};
static const double base_score = -1.5;
static const float weight_limit = 0.6F;
static const float factor_limit = 1;

struct impression {
    uint64_t indices[FIELDS];
    bool clicked;
};

static double uniform(struct random *random)
{
    return (double)(random_next(random) >> 11) * 0x1p-53;
}

/* The log of the odds of a click, under a factorization machine with hashed parameters. */
static double true_score(const uint64_t *indices)
{
    double score = base_score;
    double earlier_factors[HIDDEN_FACTORS] = {0};
    for (int field = 0; field < FIELDS; field++) {
        struct random parameters = {~indices[field]};
        float weight = 0;
        random_fill(&parameters, &weight, 1, weight_limit);
        score += weight;
        if (field >= INTERACTING_FIELDS)
            continue;
        float factors[HIDDEN_FACTORS];
        random_fill(&parameters, factors, HIDDEN_FACTORS, factor_limit);
        for (int f = 0; f < HIDDEN_FACTORS; f++) {
            score += earlier_factors[f] * factors[f];
            earlier_factors[f] += factors[f];
        }
    }
    return score;
}

static struct impression impression_at(uint64_t number)
{
    struct random random = {random_hash(number)};
    struct impression impression;
    for (int field = 0; field < FIELDS; field++) {
        /* Value k comes with a chance of about 1/k: Zipf's law. */
        const uint64_t value = (uint64_t)pow(field_sizes[field] + 1, uniform(&random));
        impression.indices[field] = random_hash(value * FIELDS + (uint64_t)field) % FEATURES;
    }
    impression.clicked = uniform(&random) < 1 / (1 + exp(-true_score(impression.indices)));
    return impression;
}

skv_status click_log_generate(struct click_range range, struct part part, struct dataset *dataset)
{
    for (uint64_t i = 0; i < range.count; i++) {
        if (!part_holds(part, i))
            continue;
        const struct impression impression = impression_at(range.first + i);
        for (int field = 0; field < FIELDS; field++)
            TRY(dataset_add_feature(dataset, impression.indices[field], 1));
        TRY(dataset_end_example(dataset, impression.clicked));
    }
    return SKV_OK;
}

/* Other programs' readers want ascending indices, each once, which is how a dataset keeps them. */
static skv_status write_examples(struct click_range range, FILE *file)
{
    skv_status status = SKV_OK;
    struct dataset one = {0};
    for (uint64_t i = 0; i < range.count && !ferror(file); i++) {
        one.count = one.feature_count = 0;
        status =
            click_log_generate((struct click_range){range.first + i, 1}, (struct part){0, 1}, &one);
        if (status != SKV_OK || one.count == 0)
            break;
        fprintf(file, "%" PRId32, one.examples[0].label);
        for (size_t j = 0; j < one.feature_count; j++)
            fprintf(file, " %" PRId64 ":%d", one.features[j].id, (int)one.features[j].value);
        fputc('\n', file);
    }
    dataset_free(&one);
    return status;
}

skv_status click_log_write(struct click_range range, const char *path)
{
    /* Never over an existing file, which might hold real data. */
    FILE *file = fopen(path, "wx");
    if (!file)
        return skv_fail(SKV_ERR_SYSTEM, "cannot create %s: %s", path, strerror(errno));
    skv_status status = write_examples(range, file);
    const bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        status = skv_fail(SKV_ERR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    if (status != SKV_OK)
        remove(path);
    return status;
}
