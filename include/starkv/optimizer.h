/* Optimizers that run on the store. Formulas, names and defaults are those of torch.optim. */
#ifndef STARKV_OPTIMIZER_H
#define STARKV_OPTIMIZER_H

#include <starkv/base.h>

#include <string.h>

/* With c = gradient_scale * sum, after any mean and clipping (gradient.h), g is
 * c + weight_decay * w. State starts at 0, and the key's updates count t from 1. */
typedef enum skv_optimizer_kind {
    /* m = momentum * m + g;  w -= learning_rate * m */
    SKV_OPTIMIZER_SGD = 1,
    /* m = beta1 * m + (1 - beta1) * g;  v = beta2 * v + (1 - beta2) * g * g;
     * w -= learning_rate / (1 - beta1^t) * m / (sqrt(v) / sqrt(1 - beta2^t) + epsilon) */
    SKV_OPTIMIZER_ADAM = 2,
    /* s += g * g;  w -= learning_rate * g / (sqrt(s) + epsilon) */
    SKV_OPTIMIZER_ADAGRAD = 3,
    /* w *= 1 - learning_rate * weight_decay;  then Adam with c for g */
    SKV_OPTIMIZER_ADAMW = 4,
    /* v = alpha * v + (1 - alpha) * g * g;  m = momentum * m + g / (sqrt(v) + epsilon);
     * w -= learning_rate * m */
    SKV_OPTIMIZER_RMSPROP = 5,
    /* FTRL-Proximal, which torch.optim lacks; the defaults are MXNet's.
     * z += c - (sqrt(n + c * c) - sqrt(n)) * w / learning_rate;  n += c * c;
     * w = -sign(z) * max(|z| - l1, 0) / ((beta + sqrt(n)) / learning_rate + weight_decay) */
    SKV_OPTIMIZER_FTRL = 6
} skv_optimizer_kind;

/* A row-sparse gradient updates only the rows that it lists, and their state. With this flag the
 * other rows count as zeros, so that momentum and decay move them too. */
#define SKV_OPTIMIZER_NOT_LAZY 1u

/* For SGD with momentum: w -= learning_rate * (g + momentum * m), with the new m. */
#define SKV_OPTIMIZER_NESTEROV 2u

/* For RMSProp: a = alpha * a + (1 - alpha) * g, and sqrt(v - a * a) takes the place of sqrt(v). */
#define SKV_OPTIMIZER_CENTERED 4u

/* A float16 or bfloat16 key is updated in float32 master weights, of which its value is the
 * rounding. This flag saves their four bytes an element: each update starts from the rounded value,
 * and one too small to change it is lost. */
#define SKV_OPTIMIZER_NO_MASTER_WEIGHTS 8u

/* Start from the function of the kind that you want, and change fields. Those of other kinds stay
 * 0. */
typedef struct skv_optimizer {
    size_t size;
    skv_optimizer_kind kind;
    uint32_t flags;
    double learning_rate;
    double gradient_scale; /* 1.0 / ranks makes the sum a mean; 0 stands for 1 */
    double weight_decay;
    double momentum; /* SGD and RMSProp */
    double beta1;    /* Adam and AdamW */
    double beta2;
    double epsilon; /* Adam, AdamW, AdaGrad and RMSProp; above 0 */
    double alpha;   /* RMSProp */
    double l1;      /* FTRL */
    double beta;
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

static inline skv_optimizer skv_adamw(double learning_rate)
{
    skv_optimizer optimizer = skv_adam(learning_rate);
    optimizer.kind = SKV_OPTIMIZER_ADAMW;
    optimizer.weight_decay = 0.01;
    return optimizer;
}

static inline skv_optimizer skv_rmsprop(double learning_rate)
{
    skv_optimizer optimizer = skv_sgd(learning_rate);
    optimizer.kind = SKV_OPTIMIZER_RMSPROP;
    optimizer.alpha = 0.99;
    optimizer.epsilon = 1e-8;
    return optimizer;
}

static inline skv_optimizer skv_ftrl(double learning_rate)
{
    skv_optimizer optimizer = skv_sgd(learning_rate);
    optimizer.kind = SKV_OPTIMIZER_FTRL;
    optimizer.l1 = 0.01;
    optimizer.beta = 1;
    return optimizer;
}

/* The instruction set of the CPU kernels in use: "avx2", "neon" or "reference". All give the same
 * bits. STARKV_KERNELS, read whenever a store is created, names one to use in place of the best. */
SKV_API const char *skv_kernel_set(void);

#endif
