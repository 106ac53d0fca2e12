/* A network for Fashion-MNIST with three branches and a skip connection. The two halves of an image
 * go through one tied encoder, and the whole image through a frozen random projection.
 *
 *     left half ------------ LEFT ---.
 *     right half, mirrored - RIGHT --+-- joined --+-- BLOCK --+-- merged -- HEAD -- logits
 *     image ---------------- WHOLE --'            '-----------'
 *
 * The layers are linear, and all but the head end in a ReLU. Where lines meet, they add up. */
#ifndef EXAMPLES_BRANCHED_H
#define EXAMPLES_BRANCHED_H

#include "examples/dense/course.h"

enum {
    HALF_PIXELS = IMAGE_PIXELS / 2,
    WIDTH = 256
};

enum {
    ENCODER,
    PROJECTION,
    MIXER,
    CLASSIFIER,
    PARAMETERS
};

enum {
    LEFT,
    RIGHT,
    WHOLE,
    BLOCK,
    HEAD,
    LAYERS
};

/* A key with a linear layer's weights and biases. */
struct parameter {
    const char *name;
    struct linear linear;
    bool frozen;
    skv_tensor *value;
};

/* One use of a parameter. A delta is the loss's gradient with respect to an activation. */
struct layer {
    const char *name;
    const struct parameter *parameter;
    size_t rows;
    bool has_relu;
    skv_tensor *in, *out;
    skv_tensor *delta;    /* of the output before the ReLU */
    skv_tensor *gradient; /* this use's part of the parameter's gradient */
};

/* The tensors and the graphs go with the runtime. Nodes point into this struct: do not move it. */
struct network {
    skv_runtime *runtime;
    size_t rows;
    float loss_scale;
    struct parameter parameters[PARAMETERS];
    struct layer layers[LAYERS];
    skv_tensor *images, *labels, *score; /* the inputs; `score` holds a struct score */
    skv_tensor *halves;                  /* the sum of LEFT and RIGHT */
    skv_tensor *merged_delta, *block_in_delta, *joined_delta;
    skv_graph *training, *evaluation;
};

/* Creates the tensors, with random weights, for batches of `rows` images on this rank. */
skv_status network_create(struct network *network, skv_runtime *runtime, size_t rows,
                          float loss_scale, struct random *random);

/* Builds both graphs. All ranks call it, and get the weights of rank 0. */
skv_status network_compile(struct network *network, skv_store *store);

skv_status network_train(const struct network *network, struct course *course);
skv_status network_evaluate(const struct network *network, const struct course *course,
                            struct score *score);

#endif
