/* From an optimizer's public settings to those of its formula. */
#include "ops/kernels/set.h"

#include <math.h>

int skv__state_arrays(const skv_optimizer *optimizer)
{
    if (!optimizer)
        return 0;
    switch (optimizer->kind) {
    case SKV_OPTIMIZER_SGD:
        return optimizer->momentum != 0 ? 1 : 0;
    case SKV_OPTIMIZER_ADAGRAD:
        return 1;
    case SKV_OPTIMIZER_ADAM:
    case SKV_OPTIMIZER_ADAMW:
    case SKV_OPTIMIZER_FTRL:
        return 2;
    case SKV_OPTIMIZER_RMSPROP:
        if (optimizer->flags & SKV_OPTIMIZER_CENTERED)
            return 3;
        return optimizer->momentum != 0 ? 2 : 1;
    }
    return 0;
}

static void set_averages(struct skv__update_settings *settings, double mean_decay,
                         double square_decay)
{
    settings->mean_decay = mean_decay;
    settings->mean_gain = 1 - mean_decay;
    settings->square_decay = square_decay;
    settings->square_gain = 1 - square_decay;
}

static void set_adam(struct skv__update_settings *settings, const skv_optimizer *adam, int64_t step)
{
    settings->formula = SKV__ADAM_FORMULA;
    set_averages(settings, adam->beta1, adam->beta2);
    settings->learning_rate /= 1 - pow(adam->beta1, (double)step);
    settings->root_correction = sqrt(1 - pow(adam->beta2, (double)step));
}

static void set_optimizer(struct skv__update_settings *settings, const skv_optimizer *optimizer,
                          int64_t step)
{
    settings->state_arrays = skv__state_arrays(optimizer);
    settings->is_nesterov = (optimizer->flags & SKV_OPTIMIZER_NESTEROV) != 0;
    settings->is_centered = (optimizer->flags & SKV_OPTIMIZER_CENTERED) != 0;
    settings->scale *= optimizer->gradient_scale == 0 ? 1 : optimizer->gradient_scale;
    settings->weight_decay = optimizer->weight_decay;
    settings->learning_rate = optimizer->learning_rate;
    settings->momentum = optimizer->momentum;
    settings->epsilon = optimizer->epsilon;

    switch (optimizer->kind) {
    case SKV_OPTIMIZER_SGD:
        settings->formula = SKV__SGD_FORMULA;
        break;
    case SKV_OPTIMIZER_ADAM:
        set_adam(settings, optimizer, step);
        break;
    case SKV_OPTIMIZER_ADAMW:
        set_adam(settings, optimizer, step);
        settings->weight_factor = 1 - optimizer->learning_rate * optimizer->weight_decay;
        settings->weight_decay = 0;
        break;
    case SKV_OPTIMIZER_ADAGRAD:
        settings->formula = SKV__ADAGRAD_FORMULA;
        break;
    case SKV_OPTIMIZER_RMSPROP:
        settings->formula = SKV__RMSPROP_FORMULA;
        set_averages(settings, optimizer->alpha, optimizer->alpha);
        break;
    case SKV_OPTIMIZER_FTRL:
        settings->formula = SKV__FTRL_FORMULA;
        settings->epsilon = optimizer->beta;
        settings->l1 = optimizer->l1;
        settings->l2 = optimizer->weight_decay;
        settings->weight_decay = 0;
        break;
    }
}

struct skv__update_settings skv__update_settings_of(const struct skv__pass *pass)
{
    const struct skv__conditioning *conditioning = &pass->conditioning;
    struct skv__update_settings settings = {
        .formula = skv__only_sums(pass) ? SKV__NO_FORMULA : SKV__REPLACE_FORMULA,
        .divisor = conditioning->divisor,
        .scale = conditioning->scale == 0 ? 1 : conditioning->scale,
        .limit = conditioning->limit,
        .weight_factor = 1,
    };
    if (pass->optimizer)
        set_optimizer(&settings, pass->optimizer, pass->step);
    return settings;
}
