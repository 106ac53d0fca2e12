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

static void copy_back(void *to, const void *from, size_t bytes)
{
    if (to != from)
        skv__work_copy(to, from, bytes);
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
    if (pass->optimizer)
        local.value.data = (void *)skv__bring(place, pass->value.data, value_bytes);
    else if (skv__device_of(pass->value.data) != place)
        local.value.data = skv__work_scratch(place, value_bytes);
    for (int i = 0; i < state_arrays; i++)
        local.state[i] = (void *)skv__bring(place, pass->state[i], state_bytes);

    run_at(place, &local);

    copy_back(pass->value.data, local.value.data, value_bytes);
    for (int i = 0; i < state_arrays; i++)
        copy_back(pass->state[i], local.state[i], state_bytes);
    *copied = local.copy_count;
    return skv__as_source(local.value);
}

void skv__transfer(struct skv__target target, struct skv__source source, size_t count)
{
    if (skv__device_count() == 0) {
        skv__convert(target, source, count);
    } else if (count > 0 && target.dtype == source.dtype) {
        copy_back(target.data, source.data, count * skv__dtype_size(target.dtype));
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
    if (pass->source_count == 1 && !pass->optimizer && skv__device_of(value.data) != place)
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
