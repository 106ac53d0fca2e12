/* Sending messages, and checking and routing those that arrive. */
#include "ops/sharded/engine.h"

#include "runtime/tensor.h"
#include "runtime/util.h"

bool skv__post(struct engine *engine, int rank, int priority, const struct skv__envelope *envelope,
               struct parcel parcel)
{
    char header[SKV__MAX_HEADER_BYTES];
    struct skv__outgoing message = {
        .rank = rank,
        .priority = priority,
        .header = header,
        .header_bytes = skv__envelope_encode(envelope, header),
        .payload = parcel.data,
        .payload_bytes = parcel.bytes,
        .sent = parcel.sent,
        .context = parcel.context,
    };
    return skv__transport_send(engine->transport, &engine->channel, &message);
}

static struct engine *engine_of(struct skv__channel *channel)
{
    return SKV__CONTAINER(channel, struct engine, channel);
}

static struct sharded_key *addressed_key(struct engine *engine,
                                         const struct skv__envelope *envelope)
{
    struct sharded_key *key = skv__oldest_key(engine, envelope->name);
    return key && envelope->slice >= 0 && envelope->slice < key->front->slicing.count ? key : NULL;
}

static bool payload_fits(const struct sharded_key *key, const struct skv__envelope *envelope,
                         size_t bytes)
{
    if (!envelope->dtype)
        return bytes == 0;
    skv_dtype dtype = key->front->shape.dtype;
    bool is_sum = envelope->type == SKV__REQUEST && envelope->dtype == skv__sum_type(dtype);
    return (envelope->dtype == dtype || is_sum) &&
           bytes == skv__dense_bytes(key, envelope->slice, envelope->dtype);
}

/* The lane that is waiting for this reply, if it is a valid one. */
static struct lane *asking_lane(struct engine *engine, const struct skv__envelope *envelope,
                                const struct skv__incoming *message)
{
    struct sharded_key *key = addressed_key(engine, envelope);
    if (!key || owner_of(key, envelope->slice) != message->rank ||
        !payload_fits(key, envelope, message->payload_bytes))
        return NULL;
    struct lane *lane = &key->lanes[envelope->slice];
    if (lane->state != LANE_ASKED)
        return NULL;
    bool expects_value = lane->current->op->spec.output_count > 0 && !envelope->failure;
    return expects_value == (envelope->dtype != 0) ? lane : NULL;
}

/* A reply goes straight into an only output that is free and needs no conversion. */
void *skv__post_place(struct skv__channel *channel, const struct skv__incoming *message)
{
    struct engine *engine = engine_of(channel);
    struct skv__envelope envelope;
    if (!skv__envelope_decode(message->header, message->header_bytes, &envelope))
        return NULL;
    void *place = NULL;
    if (envelope.type == SKV__REPLY) {
        skv__engine_lock(engine);
        const struct lane *lane = asking_lane(engine, &envelope, message);
        const struct skv__op_spec *spec = lane ? &lane->current->op->spec : NULL;
        if (spec && spec->output_count == 1 && (lane->current->ready & SKV__OUTPUTS_READY) &&
            spec->outputs[0]->shape.dtype == envelope.dtype)
            place = skv__dense_address(spec->outputs[0],
                                       skv__region_of(&spec->key->slicing, envelope.slice).offset);
        skv__engine_unlock(engine);
    }
    skv__error_release(envelope.failure);
    return place;
}

/* These take `*payload` if they use it, and give false for a message that cannot be right. */

static bool take_reply(struct engine *engine, const struct skv__envelope *envelope,
                       const struct skv__incoming *message, struct payload *payload)
{
    struct lane *lane = asking_lane(engine, envelope, message);
    if (!lane)
        return false;
    lane->rounds = envelope->rounds;
    if (envelope->breaks_key)
        skv__error_assign(&lane->broken, envelope->failure);
    skv__lane_answer(lane, skv__error_retain(envelope->failure), *payload, message->placed);
    *payload = (struct payload){0};
    return true;
}

static bool take_request(struct engine *engine, const struct skv__envelope *envelope, int rank,
                         struct payload *payload)
{
    struct sharded_key *key = addressed_key(engine, envelope);
    struct slice *slice = key ? own_slice(key, envelope->slice) : NULL;
    if (!slice || !payload_fits(key, envelope, payload->bytes))
        return false;
    struct request *request = skv__pool_alloc(&engine->runtime->pool, sizeof *request);
    if (!request) {
        skv__transport_fail(engine->transport,
                            skv__error_new(SKV_ERR_NO_MEMORY, "%s: rank %d is out of memory",
                                           skv__key_text(key->name).text, engine->rank));
        return true;
    }
    *request = (struct request){rank, envelope->ask, *payload,
                                .failure = skv__error_retain(envelope->failure)};
    *payload = (struct payload){0};
    skv__slice_submit(slice, request);
    return true;
}

static bool route(struct engine *engine, const struct skv__envelope *envelope,
                  const struct skv__incoming *message, struct payload *payload)
{
    switch (envelope->type) {
    case SKV__REQUEST:
        return take_request(engine, envelope, message->rank, payload);
    case SKV__REPLY:
        return take_reply(engine, envelope, message, payload);
    case SKV__DECLARATION:
        skv__declaration_receive(engine, message->rank, envelope);
        return true;
    case SKV__VERDICT:
        skv__verdict_receive(engine, envelope->name, envelope->failure);
        return true;
    default:
        skv__arrival_receive(engine, message->rank, envelope->type);
        return true;
    }
}

void skv__post_receive(struct skv__channel *channel, const struct skv__incoming *message)
{
    struct engine *engine = engine_of(channel);
    struct payload payload = {message->placed ? NULL : message->payload,
                              .bytes = message->payload_bytes};
    struct skv__envelope envelope;
    bool valid = skv__envelope_decode(message->header, message->header_bytes, &envelope);
    if (valid) {
        payload.dtype = envelope.dtype;
        skv__engine_lock(engine);
        valid = route(engine, &envelope, message, &payload);
        skv__engine_unlock(engine);
        skv__error_release(envelope.failure);
    }
    free_payload(&payload);
    if (!valid)
        skv__transport_fail(engine->transport,
                            skv__error_new(SKV_ERR_COMMUNICATION,
                                           "rank %d got a message from rank %d that fits nothing "
                                           "in its store",
                                           engine->rank, message->rank));
}
