/* Training as a graph. branched.h has a picture of the network.
 *
 * The program says what each node reads and writes, and which tensors are parameters and gradients.
 * It makes no push or pull, and picks no order and no priority. To see what StarKV adds:
 *
 *     mpirun -n 2 branched --dot step.dot && dot -Tsvg -O step.dot */
#include "examples/branched.h"

#include "examples/common/node.h"
#include "examples/common/try.h"

#include <stdio.h>

/* ---- 1. The tensors. A step writes each at one node, so every result has its own. ---- */

static skv_status create_rows(const struct network *network, int width, skv_tensor **tensor)
{
    const int64_t shape[] = {(int64_t)network->rows, width};
    return skv_tensor_create(network->runtime, SKV_FLOAT32, 2, shape, tensor);
}

static skv_status create_flat(const struct network *network, skv_dtype dtype, size_t count,
                              skv_tensor **tensor)
{
    return skv_tensor_create(network->runtime, dtype, 1, (int64_t[]){(int64_t)count}, tensor);
}

static skv_status create_parameter(const struct network *network, struct parameter *parameter,
                                   struct random *random)
{
    TRY(create_flat(network, SKV_FLOAT32, linear_parameter_count(parameter->linear),
                    &parameter->value));
    linear_initialise(parameter->linear, random, skv_tensor_data(parameter->value));
    return SKV_OK;
}

static skv_status create_layer(const struct network *network, struct layer *layer)
{
    const struct linear linear = layer->parameter->linear;
    layer->rows = network->rows;
    TRY(create_rows(network, linear.inputs, &layer->in));
    TRY(create_rows(network, linear.outputs, &layer->out));
    if (layer->parameter->frozen)
        return SKV_OK;
    TRY(create_rows(network, linear.outputs, &layer->delta));
    return create_flat(network, SKV_FLOAT32, linear_parameter_count(linear), &layer->gradient);
}

skv_status network_create(struct network *network, skv_runtime *runtime, size_t rows,
                          float loss_scale, struct random *random)
{
    struct parameter *parameters = network->parameters;
    *network = (struct network){
        .runtime = runtime,
        .rows = rows,
        .loss_scale = loss_scale,
        .parameters = {[ENCODER] = {"encoder", {HALF_PIXELS, WIDTH}},
                       [PROJECTION] = {"projection", {IMAGE_PIXELS, WIDTH}, .frozen = true},
                       [MIXER] = {"mixer", {WIDTH, WIDTH}},
                       [CLASSIFIER] = {"classifier", {WIDTH, CLASSES}}},
        .layers = {[LEFT] = {"left", &parameters[ENCODER], .has_relu = true},
                   [RIGHT] = {"right", &parameters[ENCODER], .has_relu = true},
                   [WHOLE] = {"whole", &parameters[PROJECTION], .has_relu = true},
                   [BLOCK] = {"block", &parameters[MIXER], .has_relu = true},
                   [HEAD] = {"head", &parameters[CLASSIFIER]}}};
    for (int p = 0; p < PARAMETERS; p++)
        TRY(create_parameter(network, &parameters[p], random));
    for (int l = 0; l < LAYERS; l++)
        TRY(create_layer(network, &network->layers[l]));
    network->images = network->layers[WHOLE].in;
    TRY(create_flat(network, SKV_INT32, rows, &network->labels));
    TRY(create_flat(network, SKV_FLOAT64, sizeof(struct score) / sizeof(double), &network->score));
    TRY(create_rows(network, WIDTH, &network->halves));
    TRY(create_rows(network, WIDTH, &network->merged_delta));
    TRY(create_rows(network, WIDTH, &network->block_in_delta));
    return create_rows(network, WIDTH, &network->joined_delta);
}

/* ---- 2. What the nodes compute. `data` has the memory of a node's tensors, in its order. ---- */

static skv_status split_images(void *const *data, void *argument)
{
    const struct network *network = argument;
    const float *line = data[0];
    float *left = data[1];
    float *right = data[2];
    for (size_t i = 0; i < network->rows * IMAGE_SIDE; i++, line += IMAGE_SIDE)
        for (int x = 0; x < IMAGE_SIDE / 2; x++) {
            *left++ = line[x];
            *right++ = line[IMAGE_SIDE - 1 - x];
        }
    return SKV_OK;
}

static skv_status add(void *const *data, void *argument)
{
    const struct network *network = argument;
    const float *first = data[0];
    const float *second = data[1];
    float *sum = data[2];
    for (size_t i = 0; i < network->rows * WIDTH; i++)
        sum[i] = first[i] + second[i];
    return SKV_OK;
}

static skv_status forward(void *const *data, void *argument)
{
    const struct layer *layer = argument;
    linear_output(layer->parameter->linear, layer->rows, data[0], data[1], data[2]);
    if (layer->has_relu)
        relu(layer->rows * WIDTH, data[2]);
    return SKV_OK;
}

static skv_status loss(void *const *data, void *argument)
{
    const struct network *network = argument;
    softmax_loss(network->rows, data[0], data[1], network->loss_scale, data[2], data[3]);
    return SKV_OK;
}

static skv_status relu_delta(void *const *data, void *argument)
{
    const struct layer *layer = argument;
    relu_input_delta(layer->rows * WIDTH, data[0], data[1], data[2]);
    return SKV_OK;
}

static skv_status gradient(void *const *data, void *argument)
{
    const struct layer *layer = argument;
    linear_gradient(layer->parameter->linear, layer->rows, data[0], data[1], data[2]);
    return SKV_OK;
}

static skv_status input_delta(void *const *data, void *argument)
{
    const struct layer *layer = argument;
    linear_input_delta(layer->parameter->linear, layer->rows, data[0], data[1], data[2]);
    return SKV_OK;
}

/* ---- 3. The graphs. Tensors alone order the nodes, so they may be added in any order. ---- */

static skv_status add_forward_pass(skv_graph *graph, struct network *network)
{
    struct layer *layers = network->layers;
    TRY(skv_graph_add_input(graph, network->images, "images"));
    TRY(ADD_NODE(graph, "split", split_images, network, {network->images, SKV_READ},
                 {layers[LEFT].in, SKV_WRITE}, {layers[RIGHT].in, SKV_WRITE}));
    for (struct layer *layer = layers; layer < layers + LAYERS; layer++)
        TRY(ADD_NODE(graph, layer->name, forward, layer, {layer->in, SKV_READ},
                     {layer->parameter->value, SKV_READ}, {layer->out, SKV_WRITE}));
    TRY(ADD_NODE(graph, "add halves", add, network, {layers[LEFT].out, SKV_READ},
                 {layers[RIGHT].out, SKV_READ}, {network->halves, SKV_WRITE}));
    TRY(ADD_NODE(graph, "join", add, network, {network->halves, SKV_READ},
                 {layers[WHOLE].out, SKV_READ}, {layers[BLOCK].in, SKV_WRITE}));
    return ADD_NODE(graph, "merge", add, network, {layers[BLOCK].in, SKV_READ},
                    {layers[BLOCK].out, SKV_READ}, {layers[HEAD].in, SKV_WRITE});
}

/* `out_delta` is null for a layer with no ReLU, and `in_delta` where nothing before it learns. */
static skv_status add_backward(skv_graph *graph, struct layer *layer, skv_tensor *out_delta,
                               skv_tensor *in_delta)
{
    char name[64];
    if (out_delta) {
        snprintf(name, sizeof name, "%s ReLU delta", layer->name);
        TRY(ADD_NODE(graph, name, relu_delta, layer, {out_delta, SKV_READ}, {layer->out, SKV_READ},
                     {layer->delta, SKV_WRITE}));
    }
    if (in_delta) {
        snprintf(name, sizeof name, "%s input delta", layer->name);
        TRY(ADD_NODE(graph, name, input_delta, layer, {layer->delta, SKV_READ},
                     {layer->parameter->value, SKV_READ}, {in_delta, SKV_WRITE}));
    }
    snprintf(name, sizeof name, "%s gradient", layer->name);
    return ADD_NODE(graph, name, gradient, layer, {layer->delta, SKV_READ}, {layer->in, SKV_READ},
                    {layer->gradient, SKV_WRITE});
}

static skv_status add_backward_pass(skv_graph *graph, struct network *network)
{
    struct layer *layers = network->layers;
    TRY(skv_graph_add_input(graph, network->labels, "labels"));
    /* State that lasts from step to step is an input too. */
    TRY(skv_graph_add_input(graph, network->score, "score"));
    TRY(ADD_NODE(graph, "loss", loss, network, {layers[HEAD].out, SKV_READ},
                 {network->labels, SKV_READ}, {layers[HEAD].delta, SKV_WRITE},
                 {network->score, SKV_READ_WRITE}));
    TRY(add_backward(graph, &layers[HEAD], NULL, network->merged_delta));
    TRY(add_backward(graph, &layers[BLOCK], network->merged_delta, network->block_in_delta));
    TRY(ADD_NODE(graph, "add skipped delta", add, network, {network->block_in_delta, SKV_READ},
                 {network->merged_delta, SKV_READ}, {network->joined_delta, SKV_WRITE}));
    TRY(add_backward(graph, &layers[LEFT], network->joined_delta, NULL));
    return add_backward(graph, &layers[RIGHT], network->joined_delta, NULL);
}

/* The tied encoder has two gradients, which StarKV sums. A parameter with none is frozen. */
static skv_status add_parameter(skv_graph *graph, const struct network *network,
                                const struct parameter *parameter, bool learns)
{
    skv_tensor *gradients[LAYERS];
    skv_parameter declared = {.size = sizeof declared,
                              .key = skv_key_str(parameter->name),
                              .value = parameter->value,
                              .gradients = gradients};
    for (int l = 0; l < LAYERS; l++)
        if (learns && network->layers[l].parameter == parameter)
            gradients[declared.gradient_count++] = network->layers[l].gradient;
    return skv_graph_add_parameter(graph, &declared);
}

static skv_status build(struct network *network, skv_store *store, bool training, skv_graph **graph)
{
    const skv_graph_options options = {.size = sizeof options,
                                       .name = training ? "training" : "evaluation"};
    TRY(skv_graph_create(store, &options, graph));
    for (int p = 0; p < PARAMETERS; p++) {
        const struct parameter *parameter = &network->parameters[p];
        TRY(add_parameter(*graph, network, parameter, training && !parameter->frozen));
    }
    TRY(add_forward_pass(*graph, network));
    if (training)
        TRY(add_backward_pass(*graph, network));
    return skv_graph_compile(*graph);
}

/* The first graph creates the keys. The second finds them, and only reads them. */
skv_status network_compile(struct network *network, skv_store *store)
{
    TRY(build(network, store, true, &network->training));
    return build(network, store, false, &network->evaluation);
}

/* ---- 4. The loops. Between runs, wait for a tensor and use its memory. ---- */

/* None of these calls waits, so steps overlap as they do without a limit. */
static skv_status run_and_clip(skv_graph *graph, skv_store *store, double max_norm)
{
    const skv_commit_options options = {sizeof options, .max_norm = max_norm};
    TRY(skv_step_begin(store));
    TRY(skv_graph_run(graph));
    return skv_step_commit(store, &options);
}

skv_status network_train(const struct network *network, struct course *course)
{
    const double max_norm = course->settings.max_norm;
    for (int64_t step = course->first_step; step < course->end_step; step++) {
        /* Only until the last step has read them: its gradients may still be travelling. */
        TRY(skv_wait_write(network->images));
        TRY(skv_wait_write(network->labels));
        TRY(course_begin_step(course, step, skv_tensor_data(network->images),
                              skv_tensor_data(network->labels)));
        TRY(max_norm > 0 ? run_and_clip(network->training, course->model_store, max_norm)
                         : skv_graph_run(network->training));
        if (course_progress_is_due(course, step)) {
            TRY(skv_wait_write(network->score));
            TRY(course_print_progress(course, step, skv_tensor_data(network->score)));
        }
        TRY(course_end_step(course, step));
    }
    TRY(skv_graph_wait(network->training));
    return course_end_training(course);
}

/* The last batch may be short. Its other rows keep older images, whose logits are not scored. */
skv_status network_evaluate(const struct network *network, const struct course *course,
                            struct score *score)
{
    float *images = skv_tensor_data(network->images);
    int32_t *labels = skv_tensor_data(network->labels);
    const float *logits = skv_tensor_data(network->layers[HEAD].out);
    for (size_t done = 0, rows; (rows = course_test_images(course, done, images, labels)) > 0;
         done += rows) {
        TRY(skv_graph_run(network->evaluation));
        TRY(skv_graph_wait(network->evaluation));
        softmax_loss(rows, logits, labels, 0, NULL, score);
    }
    return SKV_OK;
}
