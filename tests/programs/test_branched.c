/* The branched example's graphs, against a slow definition and against a hand-scheduled loop. */
#include "examples/branched.h"
#include "tests/harness.h"

#include <cblas.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 3,
    HIDDEN = ROWS * WIDTH
};

static const float loss_scale = 0.25F;

struct batch {
    float images[ROWS * IMAGE_PIXELS];
    int32_t labels[ROWS];
};

static struct batch random_batch(struct random *random)
{
    struct batch batch;
    random_fill(random, batch.images, COUNT(batch.images), 1);
    for (int row = 0; row < ROWS; row++)
        batch.labels[row] = (int32_t)(random_next(random) % CLASSES);
    return batch;
}

/* Pixel i of the left half of an image, or of the mirrored right half. */
static float half_pixel(const float *image, int side, int i)
{
    const int y = i / (IMAGE_SIDE / 2);
    const int x = i % (IMAGE_SIDE / 2);
    return image[y * IMAGE_SIDE + (side == LEFT ? x : IMAGE_SIDE - 1 - x)];
}

static float *floats(const skv_tensor *tensor)
{
    return skv_tensor_data(tensor);
}

static size_t count_of(const struct network *network, int parameter)
{
    return linear_parameter_count(network->parameters[parameter].linear);
}

static void create(struct network *network, skv_runtime *runtime)
{
    struct random random = {1 + (uint64_t)job_rank()};
    OK(network_create(network, runtime, ROWS, loss_scale, &random));
}

static skv_store *store_with(skv_runtime *runtime, skv_optimizer optimizer)
{
    skv_store *store = NULL;
    OK(skv_store_create(runtime, "dist_sync", NULL, &store));
    OK(skv_store_set_optimizer(store, &optimizer));
    return store;
}

static void run_on(const struct network *network, skv_graph *graph, const struct batch *batch)
{
    OK(skv_wait_write(network->images));
    OK(skv_wait_write(network->labels));
    memcpy(floats(network->images), batch->images, sizeof batch->images);
    memcpy(skv_tensor_data(network->labels), batch->labels, sizeof batch->labels);
    OK(skv_graph_run(graph));
}

/* ---- The definition, in double precision ---- */

static void add_layer(const double *parameters, int inputs, int outputs, double floor,
                      const double *in, double *sum)
{
    for (int o = 0; o < outputs; o++) {
        double value = parameters[outputs * inputs + o];
        for (int i = 0; i < inputs; i++)
            value += parameters[o * inputs + i] * in[i];
        sum[o] += fmax(value, floor);
    }
}

static double loss_of_image(double *const *parameters, const float *image, int label)
{
    double in[IMAGE_PIXELS];
    double joined[WIDTH] = {0};
    for (int side = LEFT; side <= RIGHT; side++) {
        for (int i = 0; i < HALF_PIXELS; i++)
            in[i] = half_pixel(image, side, i);
        add_layer(parameters[ENCODER], HALF_PIXELS, WIDTH, 0, in, joined);
    }
    for (int i = 0; i < IMAGE_PIXELS; i++)
        in[i] = image[i];
    add_layer(parameters[PROJECTION], IMAGE_PIXELS, WIDTH, 0, in, joined);
    double merged[WIDTH];
    memcpy(merged, joined, sizeof merged);
    add_layer(parameters[MIXER], WIDTH, WIDTH, 0, joined, merged);
    double logits[CLASSES] = {0};
    add_layer(parameters[CLASSIFIER], WIDTH, CLASSES, -INFINITY, merged, logits);
    double total = 0;
    for (int c = 0; c < CLASSES; c++)
        total += exp(logits[c]);
    return log(total) - logits[label];
}

static double loss_of(double *const *parameters, const struct batch *batch)
{
    double loss = 0;
    for (size_t row = 0; row < ROWS; row++)
        loss += loss_of_image(parameters, batch->images + row * IMAGE_PIXELS, batch->labels[row]);
    return loss;
}

static double slope_at(double *const *parameters, double *value, const struct batch *batch)
{
    const double step = 1e-6;
    const double middle = *value;
    *value = middle + step;
    const double above = loss_of(parameters, batch);
    *value = middle - step;
    const double below = loss_of(parameters, batch);
    *value = middle;
    return loss_scale * (above - below) / (2 * step);
}

/* SGD at a rate of 1 subtracts the gradient, with the encoder's two parts summed by the store. */
static void a_step_follows_finite_differences(skv_runtime *runtime)
{
    struct network network;
    struct random random = {7};
    const struct batch batch = random_batch(&random);
    create(&network, runtime);
    double *before[PARAMETERS];
    for (int p = 0; p < PARAMETERS; p++) {
        before[p] = calloc(count_of(&network, p), sizeof(double));
        CHECK(before[p]);
        for (size_t i = 0; i < count_of(&network, p); i++)
            before[p][i] = floats(network.parameters[p].value)[i];
    }
    skv_store *store = store_with(runtime, skv_sgd(1));
    OK(network_compile(&network, store));
    run_on(&network, network.training, &batch);
    OK(skv_graph_wait(network.training));
    const struct score *score = skv_tensor_data(network.score);
    CHECK(fabs(score->loss - loss_of(before, &batch)) < 1e-3);

    for (int p = 0; p < PARAMETERS; p++) {
        const size_t count = count_of(&network, p);
        const size_t biases = (size_t)network.parameters[p].linear.outputs;
        double steepest = 0;
        for (int sample = 0; sample < 16; sample++) {
            const size_t i = count - 1 - random_next(&random) % (sample % 4 ? count : biases);
            set_context("%s[%zu]", network.parameters[p].name, i);
            const double slope = slope_at(before, &before[p][i], &batch);
            const double change = before[p][i] - floats(network.parameters[p].value)[i];
            CHECK(p == PROJECTION ? change == 0 : fabs(change - slope) < 1e-4);
            steepest = fmax(steepest, fabs(slope));
        }
        CHECK(steepest > 1e-2);
    }
    OK(skv_store_destroy(store));
    for (int p = 0; p < PARAMETERS; p++)
        free(before[p]);
}

/* ---- The same network with no graph, one call at a time ---- */

static void add_to(float *sum, const float *values)
{
    for (int i = 0; i < HIDDEN; i++)
        sum[i] += values[i];
}

static void forward_layer(const struct layer *layer)
{
    linear_output(layer->parameter->linear, ROWS, floats(layer->in),
                  floats(layer->parameter->value), floats(layer->out));
    if (layer->has_relu)
        relu(HIDDEN, floats(layer->out));
}

static void forward_by_hand(const struct network *network, const struct batch *batch)
{
    const struct layer *layers = network->layers;
    for (int side = LEFT; side <= RIGHT; side++)
        for (size_t i = 0; i < (size_t)ROWS * HALF_PIXELS; i++)
            floats(layers[side].in)[i] = half_pixel(batch->images + i / HALF_PIXELS * IMAGE_PIXELS,
                                                    side, (int)(i % HALF_PIXELS));
    memcpy(floats(layers[WHOLE].in), batch->images, sizeof batch->images);
    memset(floats(layers[BLOCK].in), 0, HIDDEN * sizeof(float));
    for (int branch = LEFT; branch <= WHOLE; branch++) {
        forward_layer(&layers[branch]);
        add_to(floats(layers[BLOCK].in), floats(layers[branch].out));
    }
    forward_layer(&layers[BLOCK]);
    memcpy(floats(layers[HEAD].in), floats(layers[BLOCK].in), HIDDEN * sizeof(float));
    add_to(floats(layers[HEAD].in), floats(layers[BLOCK].out));
    forward_layer(&layers[HEAD]);
}

static void backward_layer(const struct layer *layer, const float *out_delta, float *in_delta)
{
    const struct linear linear = layer->parameter->linear;
    float *delta = floats(layer->delta);
    if (out_delta)
        relu_input_delta(HIDDEN, out_delta, floats(layer->out), delta);
    if (in_delta)
        linear_input_delta(linear, ROWS, delta, floats(layer->parameter->value), in_delta);
    linear_gradient(linear, ROWS, delta, floats(layer->in), floats(layer->gradient));
}

static void step_by_hand(const struct network *network, skv_store *store, const struct batch *batch)
{
    const struct layer *layers = network->layers;
    float merged_delta[HIDDEN];
    float joined_delta[HIDDEN];
    forward_by_hand(network, batch);
    softmax_loss(ROWS, floats(layers[HEAD].out), batch->labels, loss_scale,
                 floats(layers[HEAD].delta), skv_tensor_data(network->score));
    backward_layer(&layers[HEAD], NULL, merged_delta);
    backward_layer(&layers[BLOCK], merged_delta, joined_delta);
    add_to(joined_delta, merged_delta);
    backward_layer(&layers[LEFT], joined_delta, NULL);
    backward_layer(&layers[RIGHT], joined_delta, NULL);

    const skv_entry gradients[] = {{skv_key_int(ENCODER), layers[LEFT].gradient},
                                   {skv_key_int(ENCODER), layers[RIGHT].gradient},
                                   {skv_key_int(MIXER), layers[BLOCK].gradient},
                                   {skv_key_int(CLASSIFIER), layers[HEAD].gradient}};
    OK(skv_push_many(store, gradients, COUNT(gradients), 0));
    for (int p = 0; p < PARAMETERS; p++)
        OK(skv_pull(store, skv_key_int(p), network->parameters[p].value, 0));
    OK(skv_store_wait(store));
}

static bool same_bits(const skv_tensor *left, const skv_tensor *right, size_t element_bytes)
{
    return memcmp(skv_tensor_data(left), skv_tensor_data(right),
                  (size_t)skv_tensor_elements(left) * element_bytes) == 0;
}

static void the_graphs_give_the_bits_of_a_loop(skv_runtime *runtime)
{
    skv_optimizer sgd = skv_sgd(0.002);
    sgd.momentum = 0.9;
    sgd.weight_decay = 0.01;
    skv_store *store = store_with(runtime, sgd);
    struct network graphs;
    struct network loop;
    create(&graphs, runtime);
    create(&loop, runtime);
    OK(network_compile(&graphs, store));
    for (int p = 0; p < PARAMETERS; p++)
        OK(skv_broadcast(store, skv_key_int(p), loop.parameters[p].value, NULL, 0, 0));
    OK(skv_store_wait(store));

    struct random random = {100 + (uint64_t)job_rank()};
    struct batch batches[5];
    for (size_t step = 0; step < COUNT(batches); step++) {
        batches[step] = random_batch(&random);
        step_by_hand(&loop, store, &batches[step]);
    }
    forward_by_hand(&loop, &batches[0]);

    for (size_t step = 0; step < COUNT(batches); step++)
        run_on(&graphs, graphs.training, &batches[step]);
    run_on(&graphs, graphs.evaluation, &batches[0]);
    OK(skv_wait_all(runtime));

    for (int p = 0; p < PARAMETERS; p++)
        CHECK(same_bits(graphs.parameters[p].value, loop.parameters[p].value, sizeof(float)));
    CHECK(same_bits(graphs.layers[HEAD].out, loop.layers[HEAD].out, sizeof(float)));
    CHECK(same_bits(graphs.score, loop.score, sizeof(double)));
    CHECK(isfinite(((const struct score *)skv_tensor_data(loop.score))->loss));
    OK(skv_store_destroy(store));
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(a_step_follows_finite_differences, ALONE),
        RUNTIME_TEST(the_graphs_give_the_bits_of_a_loop, ALONE | RANKS(3)),
    };
    openblas_set_num_threads(1);
    return run_tests(argc, argv, tests, COUNT(tests));
}
