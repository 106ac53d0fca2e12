/* Optimizers that run on the store. Formulas, names and defaults are those of torch.optim. */
#ifndef STARKV_OPTIMIZER_H
#define STARKV_OPTIMIZER_H

#include <starkv/base.h>

#include <string.h>

typedef enum skv_optimizer_kind {
    /* g = gradient_scale * sum + weight_decay * w;  m = momentum * m + g;  w -= learning_rate * m
     */
    SKV_OPTIMIZER_SGD = 1
} skv_optimizer_kind;

/* Start from the function of the kind that you want, and change fields. */
typedef struct skv_optimizer {
    size_t size;
    skv_optimizer_kind kind;
    uint32_t flags; /* must be 0 */
    double learning_rate;
    double gradient_scale; /* 1.0 / ranks makes the sum a mean; 0 stands for 1 */
    double weight_decay;
    double momentum;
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

/* The instruction set of the CPU kernels in use: "avx2", "neon" or "reference". All give the same
 * bits. STARKV_KERNELS, read whenever a store is created, names one to use in place of the best. */
SKV_API const char *skv_kernel_set(void);

#endif
