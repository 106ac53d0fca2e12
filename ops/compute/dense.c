/* Passes whose operands lie in several places. */
#include "ops/compute/launch.h"

#include "ops/rows/rows.h"
#include "runtime/util.h"

const void *skv__bring(struct skv__device *device, const void *data, size_t bytes)
{
    if (bytes == 0 || skv__device_of(data) == device)
        return data;
    void *copy = skv__work_scratch(device, bytes);
    skv__work_copy(copy, data, bytes);
    return copy;
}

const void *skv__bring_to_host(const void *data, size_t bytes)
{
    const void *copy = skv__bring(NULL, data, bytes);
    return skv__work_wait() ? copy : NULL;
}

void *skv__room_for(struct skv__device *place, void *result, size_t bytes)
{
    return bytes == 0 || skv__device_of(result) == place ? result : skv__work_scratch(place, bytes);
}

void skv__copy_back(void *to, const void *from, size_t bytes)
{
    if (to != from)
        skv__work_copy(to, from, bytes);
}

/* For an array that a pass writes, and that only an optimizer reads first. */
static void *weights_at(struct skv__device *place, const struct skv__pass *pass, void *array,
                        size_t bytes)
{
    return pass->optimizer ? (void *)skv__bring(place, array, bytes)
                           : skv__room_for(place, array, bytes);
}

static void run_at(struct skv__device *place, const struct skv__pass *pass)
{
    if (place)
        skv__launch_pass(place, pass);
    else if (skv__work_wait())
        skv__run_pass(pass);
}

/* The sources of one kernel. */
struct terms {
    struct skv__source sources[SKV__MOST_DEVICE_SOURCES];
    size_t count;
    void *buffers[SKV__MOST_DEVICE_SOURCES]; /* for those from elsewhere, and for partial sums */
};

static void *buffer_for(struct terms *terms, size_t slot, struct skv__device *place,
                        const struct skv__pass *pass)
{
    size_t bytes = pass->count * skv__dtype_size(skv__sum_type(pass->sources[0].dtype));
    if (!terms->buffers[slot])
        terms->buffers[slot] = skv__work_scratch(place, bytes);
    return terms->buffers[slot];
}

/* Sources beyond one kernel's are added up on the way. The order of additions stays the same. */
static void gather_terms(struct terms *terms, struct skv__device *place,
                         const struct skv__pass *pass)
{
    for (size_t i = 0; i < pass->source_count; i++) {
        if (terms->count == SKV__MOST_DEVICE_SOURCES) {
            struct skv__target sum = {buffer_for(terms, 0, place, pass),
                                      skv__sum_type(pass->value.dtype)};
            /* The first source may be in that buffer, in a narrower type. */
            if (terms->sources[0].data == sum.data && terms->sources[0].dtype != sum.dtype) {
                terms->buffers[0] = NULL;
                sum.data = buffer_for(terms, 0, place, pass);
            }
            run_at(place,
                   &(struct skv__pass){pass->count, terms->sources, terms->count, .value = sum});
            terms->sources[0] = skv__as_source(sum);
            terms->count = 1;
        }
        struct skv__source source = pass->sources[i];
        if (skv__device_of(source.data) != place) {
            void *buffer = buffer_for(terms, terms->count, place, pass);
            skv__work_copy(buffer, source.data, pass->count * skv__dtype_size(source.dtype));
            source.data = buffer;
        }
        terms->sources[terms->count++] = source;
    }
}

/* Gives the value's new contents at the place. Writes the first `*copied` of the copies that are
 * there too. */
static struct skv__source compute_at(struct skv__device *place, const struct skv__pass *pass,
                                     size_t *copied)
{
    struct terms terms = {0};
    gather_terms(&terms, place, pass);
    struct skv__target copies[SKV__MOST_DEVICE_COPIES];
    struct skv__pass local = *pass;
    local.sources = terms.sources;
    local.source_count = terms.count;
    local.copies = copies;
    local.copy_count = 0;
    for (size_t i = 0; i < pass->copy_count && local.copy_count < SKV__COUNT(copies); i++)
        if (skv__device_of(pass->copies[i].data) == place)
            copies[local.copy_count++] = pass->copies[i];

    size_t value_bytes = pass->count * skv__dtype_size(pass->value.dtype);
    size_t state_bytes = pass->count * skv__dtype_size(skv__sum_type(pass->value.dtype));
    int state_arrays = skv__state_arrays(pass->optimizer);
    local.value.data = weights_at(place, pass, pass->value.data, value_bytes);
    if (pass->remainder)
        local.remainder = weights_at(place, pass, pass->remainder, state_bytes);
    for (int i = 0; i < state_arrays; i++)
        local.state[i] = (void *)skv__bring(place, pass->state[i], state_bytes);

    run_at(place, &local);

    skv__copy_back(pass->value.data, local.value.data, value_bytes);
    for (int i = 0; i < state_arrays; i++)
        skv__copy_back(pass->state[i], local.state[i], state_bytes);
    skv__copy_back(pass->remainder, local.remainder, state_bytes);
    *copied = local.copy_count;
    return skv__as_source(local.value);
}

void skv__transfer(struct skv__target target, struct skv__source source, size_t count)
{
    if (skv__device_count() == 0) {
        skv__convert(target, source, count);
    } else if (count > 0 && target.dtype == source.dtype) {
        skv__copy_back(target.data, source.data, count * skv__dtype_size(target.dtype));
    } else if (count > 0) {
        struct skv__device *from = skv__if_it_computes(skv__device_of(source.data));
        struct skv__device *to = skv__if_it_computes(skv__device_of(target.data));
        bool at_source = from && (!to || from == skv__work_place());
        size_t copied;
        compute_at(at_source ? from : to, &(struct skv__pass){count, &source, 1, .value = target},
                   &copied);
    }
}

void skv__compute(const struct skv__pass *pass)
{
    if (skv__device_count() == 0) {
        skv__run_pass(pass);
        return;
    }
    if (pass->count == 0)
        return;
    struct skv__device *place = skv__if_it_computes(skv__work_place());
    struct skv__source value = skv__as_source(pass->value);
    size_t copied = 0;
    /* A plain copy has no reason to pass through a third place. */
    if (skv__only_converts(pass) && skv__device_of(value.data) != place)
        skv__transfer(pass->value, pass->sources[0], pass->count);
    else
        value = compute_at(place, pass, &copied);
    for (size_t i = 0; i < pass->copy_count; i++) {
        if (copied > 0 && skv__device_of(pass->copies[i].data) == place)
            copied--;
        else
            skv__transfer(pass->copies[i], value, pass->count);
    }
}
