/* Optimizers that run on the store. Formulas, names and defaults are those of torch.optim. */
#ifndef STARKV_OPTIMIZER_H
#define STARKV_OPTIMIZER_H

#include <starkv/base.h>

#include <string.h>

/* Each starts from g = gradient_scale * sum + weight_decay * w. The key's updates count t from 1.
 */
typedef enum skv_optimizer_kind {
    /* m = momentum * m + g;  w -= learning_rate * m */
    SKV_OPTIMIZER_SGD = 1,
    /* m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g * g;
     * w -= learning_rate / (1 - beta1^t) * m / (sqrt(v) / sqrt(1 - beta2^t) + epsilon) */
    SKV_OPTIMIZER_ADAM = 2,
    /* s += g * g;  w -= learning_rate * g / (sqrt(s) + epsilon) */
    SKV_OPTIMIZER_ADAGRAD = 3
} skv_optimizer_kind;

/* A row-sparse gradient updates only the rows that it lists, and their state. With this flag the
 * other rows count as zeros, so that momentum and decay move them too. */
#define SKV_OPTIMIZER_NOT_LAZY 1u

/* Start from the function of the kind that you want, and change fields. Those of other kinds stay
 * 0. */
typedef struct skv_optimizer {
    size_t size;
    skv_optimizer_kind kind;
    uint32_t flags;
    double learning_rate;
    double gradient_scale; /* 1.0 / ranks makes the sum a mean; 0 stands for 1 */
    double weight_decay;
    double momentum; /* SGD */
    double beta1;    /* Adam */
    double beta2;
    double epsilon; /* Adam and AdaGrad; above 0 */
} skv_optimizer;

static inline skv_optimizer skv_sgd(double learning_rate)
{
    skv_optimizer optimizer;
    memset(&optimizer, 0, sizeof optimizer);
    optimizer.size = sizeof optimizer;
    optimizer.kind = SKV_OPTIMIZER_SGD;
    optimizer.learning_rate = learning_rate;
    optimizer.gradient_scale = 1;
    return optimizer;
}

static inline skv_optimizer skv_adam(double learning_rate)
{
    skv_optimizer optimizer = skv_sgd(learning_rate);
    optimizer.kind = SKV_OPTIMIZER_ADAM;
    optimizer.beta1 = 0.9;
    optimizer.beta2 = 0.999;
    optimizer.epsilon = 1e-8;
    return optimizer;
}

static inline skv_optimizer skv_adagrad(double learning_rate)
{
    skv_optimizer optimizer = skv_sgd(learning_rate);
    optimizer.kind = SKV_OPTIMIZER_ADAGRAD;
    optimizer.epsilon = 1e-10;
    return optimizer;
}

/* The instruction set of the CPU kernels in use: "avx2", "neon" or "reference". All give the same
 * bits. STARKV_KERNELS, read whenever a store is created, names one to use in place of the best. */
SKV_API const char *skv_kernel_set(void);

#endif
