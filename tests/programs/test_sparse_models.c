/* The sparse examples' mathematics, against known values and slow definitions. */
#include "examples/common/random.h"
#include "examples/sparse/metrics.h"
#include "examples/sparse/model.h"
#include "tests/harness.h"

#include <math.h>

enum {
    EXAMPLES = 12,
    FEATURES = 9,
    FACTORS = 3,
    FIRST_WEIGHT = 1,
    FIRST_FACTOR = FIRST_WEIGHT + FEATURES,
    PARAMETERS = FIRST_FACTOR + FEATURES * FACTORS
};

#define NEAR(actual, expected, tolerance) check_near(HERE, actual, expected, tolerance)

static void check_near(struct place place, double actual, double expected, double tolerance)
{
    if (!(fabs(actual - expected) <= tolerance))
        fail_at(place, "%.9g is not %.9g", actual, expected);
}

struct model {
    forward_pass *forward;
    backward_pass *backward;
    size_t factor_count;
    float values[PARAMETERS];
    float gradients[PARAMETERS];
    float scores[EXAMPLES];
};

static struct parameters parameters_in(float *array, size_t factor_count)
{
    return (struct parameters){array, array + FIRST_WEIGHT, array + FIRST_FACTOR, factor_count};
}

/* Both passes; returns the loss. */
static double run_model(struct model *model, const struct batch *batch)
{
    float factor_sums[EXAMPLES * FACTORS];
    float deltas[EXAMPLES];
    const struct activations activations = {model->scores, factor_sums, deltas};
    const struct parameters values = parameters_in(model->values, model->factor_count);
    const struct parameters gradients = parameters_in(model->gradients, model->factor_count);
    model->forward(batch, &values, &activations);
    const double loss = log_loss_backward(model->scores, batch->positive, batch->examples, deltas);
    model->backward(batch, &values, &activations, &gradients);
    return loss;
}

static void the_factorization_machine_gives_known_values(void)
{
    struct dataset dataset = {0};
    struct batch batch = {0};
    OK(dataset_add_feature(&dataset, 700, 2));
    OK(dataset_add_feature(&dataset, 30, 1));
    OK(dataset_end_example(&dataset, 1));
    OK(batch_fill(&batch, &dataset, (size_t[]){0}, 1, 1));
    struct model model = {factorization_forward, factorization_backward, 2,
                          .values = {0.1F, 0.2F, -0.1F, [FIRST_FACTOR] = 1, 0, 0.5F, 1}};
    NEAR(run_model(&model, &batch), 0.287335, 1e-6);
    NEAR(model.scores[0], 1.1, 1e-6);
    const double in_deltas[PARAMETERS] = {1, 1, 2, [FIRST_FACTOR] = 1, 2, 2, 0};
    for (int i = 0; i < PARAMETERS; i++)
        NEAR(model.gradients[i], -0.249740 * in_deltas[i], 1e-6);
    batch_free(&batch);
    dataset_free(&dataset);
}

/* Example 0 has no features; the others draw theirs with repeats. */
static struct dataset random_dataset(struct random *random)
{
    struct dataset dataset = {0};
    for (int e = 0; e < EXAMPLES; e++) {
        for (int i = 0; i < e; i++) {
            float value = 0;
            random_fill(random, &value, 1, 1.5F);
            OK(dataset_add_feature(&dataset, random_next(random) % FEATURES << 40, value));
        }
        OK(dataset_end_example(&dataset, (int32_t)(random_next(random) % 2)));
    }
    return dataset;
}

static void a_batch_keeps_its_examples_and_lists_each_row_once(void)
{
    struct random random = {1};
    struct dataset dataset = random_dataset(&random);
    struct batch batch = {0};
    for (size_t round = 0; round < 2 * EXAMPLES; round++) {
        size_t order[EXAMPLES];
        random_permutation(&random, order, EXAMPLES);
        OK(batch_fill(&batch, &dataset, order, round % EXAMPLES, 1));
        EQUAL(batch.examples, round % EXAMPLES);
        for (size_t row = 1; row < batch.rows; row++)
            CHECK(batch.ids[row - 1] < batch.ids[row]);
        for (size_t e = 0; e < batch.examples; e++) {
            const struct example *example = &dataset.examples[order[e]];
            EQUAL(batch.positive[e], example->label);
            EQUAL(batch.starts[e + 1] - batch.starts[e], example->count);
            for (size_t i = 0; i < example->count; i++) {
                const struct term *term = &batch.terms[batch.starts[e] + i];
                EQUAL(batch.ids[term->row], dataset.features[example->first + i].id);
                CHECK(term->value == dataset.features[example->first + i].value);
            }
        }
    }
    batch_free(&batch);
    dataset_free(&dataset);
}

static void check_finite_differences(struct model model)
{
    const float step = 0x1p-7F;
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct random random = {seed};
        struct dataset dataset = random_dataset(&random);
        struct batch batch = {0};
        size_t order[EXAMPLES];
        random_permutation(&random, order, EXAMPLES);
        OK(batch_fill(&batch, &dataset, order, EXAMPLES, 1));
        EQUAL(batch.rows, FEATURES);
        random_fill(&random, model.values, PARAMETERS, 0.7F);
        run_model(&model, &batch);
        for (size_t i = 0; i < FIRST_FACTOR + FEATURES * model.factor_count; i++) {
            set_context("seed %d, parameter %zu", (int)seed, i);
            struct model above = model;
            struct model below = model;
            above.values[i] += step;
            below.values[i] -= step;
            const double slope =
                (run_model(&above, &batch) - run_model(&below, &batch)) / (2 * step);
            NEAR(model.gradients[i], slope, 1e-3);
        }
        batch_free(&batch);
        dataset_free(&dataset);
    }
}

static void linear_gradients_match_finite_differences(void)
{
    check_finite_differences((struct model){linear_forward, linear_backward, .factor_count = 0});
}

static void factorization_gradients_match_finite_differences(void)
{
    check_finite_differences(
        (struct model){factorization_forward, factorization_backward, .factor_count = FACTORS});
}

static void log_loss_holds_at_the_extremes(void)
{
    NEAR(log_loss(0, true), log(2), 1e-15);
    NEAR(log_loss(1e4, true), 0, 0);
    NEAR(log_loss(1e4, false), 1e4, 0);
    NEAR(log_loss(-1e4, true), 1e4, 0);
}

static void auc_matches_a_count_of_all_pairs(void)
{
    enum {
        MOST = 40
    };
    struct random random = {1};
    for (int round = 0; round < 1000; round++) {
        set_context("round %d", round);
        const uint64_t distinct_scores = UINT64_C(1) << round % 12;
        const size_t negatives = random_next(&random) % MOST;
        const size_t positives = random_next(&random) % MOST;
        double scores[2 * MOST];
        for (size_t i = 0; i < COUNT(scores); i++)
            scores[i] = (double)(random_next(&random) % distinct_scores) - 3;
        double pairs = 0;
        for (size_t n = 0; n < negatives; n++)
            for (size_t p = MOST; p < MOST + positives; p++)
                pairs += scores[n] == scores[p] ? 0.5 : scores[n] < scores[p];
        const double auc = area_under_curve(scores, negatives, scores + MOST, positives);
        if (negatives == 0 || positives == 0)
            CHECK(isnan(auc));
        else
            NEAR(auc, pairs / (double)(negatives * positives), 0);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(the_factorization_machine_gives_known_values, ALONE),
        TEST(a_batch_keeps_its_examples_and_lists_each_row_once, ALONE),
        TEST(linear_gradients_match_finite_differences, ALONE),
        TEST(factorization_gradients_match_finite_differences, ALONE),
        TEST(log_loss_holds_at_the_extremes, ALONE),
        TEST(auc_matches_a_count_of_all_pairs, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
