#include "model_optimizer.h"

#include <math.h>

struct element {
    skv_dtype dtype;
    int updates;
    double weight;
    double mean;    /* or momentum, or FTRL's z */
    double squares; /* their sum or average */
    double centre;
};

#define R(number) round_to(element->dtype, number)

static double with_decay(const struct element *element, const skv_optimizer *optimizer,
                         double gradient)
{
    double decay = R(optimizer->weight_decay);
    return decay != 0 ? R(gradient + R(decay * element->weight)) : gradient;
}

static double with_momentum(struct element *element, const skv_optimizer *optimizer, double step)
{
    if (R(optimizer->momentum) == 0)
        return step;
    element->mean = R(R(R(optimizer->momentum) * element->mean) + step);
    return element->mean;
}

/* keep * average + (1 - keep) * first * second */
static double moved_average(const struct element *element, double average, double keep,
                            double first, double second)
{
    return R(R(R(keep) * average) + R(R(R(1 - keep) * first) * second));
}

/* ---- Each gives the new weight ---- */

static double after_sgd(struct element *element, const skv_optimizer *sgd, double gradient)
{
    double step = with_momentum(element, sgd, gradient);
    if (sgd->flags & SKV_OPTIMIZER_NESTEROV)
        step = R(gradient + R(R(sgd->momentum) * step));
    return element->weight - R(R(sgd->learning_rate) * step);
}

static double after_adam(struct element *element, const skv_optimizer *adam, double gradient)
{
    element->mean = moved_average(element, element->mean, adam->beta1, gradient, 1);
    element->squares = moved_average(element, element->squares, adam->beta2, gradient, gradient);
    double rate = R(adam->learning_rate / (1 - pow(adam->beta1, element->updates)));
    double correction = R(sqrt(1 - pow(adam->beta2, element->updates)));
    double divisor = R(R(R(sqrt(element->squares)) / correction) + R(adam->epsilon));
    return element->weight - R(R(rate * element->mean) / divisor);
}

static double after_adagrad(struct element *element, const skv_optimizer *adagrad, double gradient)
{
    element->squares = R(element->squares + R(gradient * gradient));
    double divisor = R(R(sqrt(element->squares)) + R(adagrad->epsilon));
    return element->weight - R(R(R(adagrad->learning_rate) * gradient) / divisor);
}

static double after_rmsprop(struct element *element, const skv_optimizer *rmsprop, double gradient)
{
    element->squares = moved_average(element, element->squares, rmsprop->alpha, gradient, gradient);
    double variance = element->squares;
    if (rmsprop->flags & SKV_OPTIMIZER_CENTERED) {
        element->centre = moved_average(element, element->centre, rmsprop->alpha, gradient, 1);
        variance = R(variance - R(element->centre * element->centre));
    }
    double step = R(gradient / R(R(sqrt(variance)) + R(rmsprop->epsilon)));
    return element->weight - R(R(rmsprop->learning_rate) * with_momentum(element, rmsprop, step));
}

static double after_ftrl(struct element *element, const skv_optimizer *ftrl, double gradient)
{
    double rate = R(ftrl->learning_rate);
    double old_root = R(sqrt(element->squares));
    element->squares = R(element->squares + R(gradient * gradient));
    double root = R(sqrt(element->squares));
    double pull = R(R(R(root - old_root) * element->weight) / rate);
    double z = element->mean = R(element->mean + R(gradient - pull));
    double excess = fabs(z) <= R(ftrl->l1) ? 0 : R(copysign(R(ftrl->l1), z) - z);
    return excess / R(R(R(R(ftrl->beta) + root) / rate) + R(ftrl->weight_decay));
}

static double after_update(struct element *element, const skv_optimizer *optimizer, double gradient)
{
    switch (optimizer->kind) {
    case SKV_OPTIMIZER_SGD:
        return after_sgd(element, optimizer, with_decay(element, optimizer, gradient));
    case SKV_OPTIMIZER_ADAM:
        return after_adam(element, optimizer, with_decay(element, optimizer, gradient));
    case SKV_OPTIMIZER_ADAGRAD:
        return after_adagrad(element, optimizer, with_decay(element, optimizer, gradient));
    case SKV_OPTIMIZER_ADAMW:
        element->weight =
            R(element->weight * R(1 - optimizer->learning_rate * optimizer->weight_decay));
        return after_adam(element, optimizer, gradient);
    case SKV_OPTIMIZER_RMSPROP:
        return after_rmsprop(element, optimizer, with_decay(element, optimizer, gradient));
    case SKV_OPTIMIZER_FTRL:
        return after_ftrl(element, optimizer, gradient);
    }
    FAIL("optimizer kind %d is unknown", (int)optimizer->kind);
}

void optimize_element(struct key *key, const skv_optimizer *optimizer, size_t i, double gradient)
{
    struct element element = {.dtype = key->master.dtype,
                              .updates = key->updates,
                              .weight = get_real(key->master, i),
                              .mean = get_real(key->states[0], i),
                              .squares = get_real(key->states[1], i),
                              .centre = get_real(key->states[2], i)};
    set_real(key->master, i, after_update(&element, optimizer, gradient));
    set_real(key->states[0], i, element.mean);
    set_real(key->states[1], i, element.squares);
    set_real(key->states[2], i, element.centre);
}
