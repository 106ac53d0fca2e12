/* A header is a struct fixed_part, and then whichever of these apply: the recipe, the description,
 * the key's name with its terminator, and the failure's message. */
#include "ops/sharded/wire.h"

#include "runtime/transport/transport.h"

struct fixed_part {
    int64_t number;
    int64_t slice;
    uint64_t rounds;
    int64_t rows;
    uint64_t cause;
    double squares;
    float threshold;
    uint32_t compression;
    int32_t priority;
    int32_t root;
    uint16_t name_bytes;
    uint16_t status;
    uint16_t message_bytes;
    uint16_t cause_offset;
    uint16_t type;
    uint8_t kind;
    uint8_t part;
    uint8_t keeps_data;
    uint8_t dtype;
    uint8_t form;
    uint8_t wants_value;
    uint8_t breaks_key;
};

_Static_assert(sizeof(struct fixed_part) + sizeof(struct skv__envelope) + SKV_MAX_KEY_LENGTH +
                       SKV__MESSAGE_BYTES <
                   SKV__MAX_HEADER_BYTES,
               "the longest header fits");

static size_t recipe_bytes(const struct fixed_part *fixed)
{
    bool has_one = fixed->type == SKV__REQUEST && skv__carries_rule(fixed->kind, fixed->part);
    return has_one ? sizeof(struct skv__recipe) : 0;
}

static size_t description_bytes(const struct fixed_part *fixed)
{
    return fixed->type == SKV__DECLARATION ? sizeof(struct skv__description) : 0;
}

static char *put(char *next, const void *data, size_t bytes)
{
    return bytes ? mempcpy(next, data, bytes) : next;
}

size_t skv__envelope_encode(const struct skv__envelope *envelope, void *header)
{
    const struct skv__error *failure = envelope->failure;
    struct fixed_part fixed = {
        .number = envelope->name.number,
        .slice = envelope->slice,
        .rounds = envelope->rounds,
        .squares = envelope->squares,
        .threshold = (float)envelope->ask.compression.threshold,
        .compression = envelope->ask.compression.kind,
        .priority = envelope->ask.priority,
        .root = envelope->ask.root,
        .name_bytes = skv__name_bytes(envelope->name),
        .status = failure ? failure->status : SKV_OK,
        .message_bytes = failure ? strlen(failure->message) : 0,
        .cause = failure ? failure->cause : 0,
        .cause_offset = failure ? failure->cause_offset : 0,
        .type = envelope->type,
        .kind = envelope->ask.kind,
        .part = envelope->ask.part,
        .keeps_data = envelope->ask.keeps_data,
        .dtype = envelope->payload.dtype,
        .form = envelope->payload.form,
        .rows = envelope->payload.rows,
        .wants_value = envelope->ask.wants_value,
        .breaks_key = envelope->breaks_key,
    };
    char *next = put(header, &fixed, sizeof fixed);
    next = put(next, &envelope->ask.recipe, recipe_bytes(&fixed));
    next = put(next, &envelope->description, description_bytes(&fixed));
    if (envelope->name.name)
        next = put(next, envelope->name.name, fixed.name_bytes);
    if (failure)
        next = put(next, failure->message, fixed.message_bytes);
    return (size_t)(next - (char *)header);
}

bool skv__envelope_decode(const void *header, size_t bytes, struct skv__envelope *envelope)
{
    struct fixed_part fixed;
    if (bytes < sizeof fixed)
        return false;
    memcpy(&fixed, header, sizeof fixed);
    size_t recipe_at = sizeof fixed;
    size_t description_at = recipe_at + recipe_bytes(&fixed);
    size_t name_at = description_at + description_bytes(&fixed);
    size_t message_at = name_at + fixed.name_bytes;
    const char *start = header;
    if (bytes != message_at + fixed.message_bytes || fixed.type >= SKV__MESSAGE_TYPES ||
        fixed.kind >= SKV__OP_KINDS || fixed.part >= SKV__PARTS ||
        fixed.name_bytes > SKV_MAX_KEY_LENGTH + 1 ||
        (fixed.name_bytes && start[message_at - 1] != '\0') || fixed.form >= PAYLOAD_FORMS ||
        fixed.compression > SKV_COMPRESS_1BIT || fixed.rows < 0 ||
        (fixed.form && !skv_dtype_size(fixed.dtype)))
        return false;

    *envelope = (struct skv__envelope){
        .type = fixed.type,
        .name = {fixed.name_bytes ? start + name_at : NULL, fixed.number},
        .slice = fixed.slice,
        .payload = {fixed.form, fixed.dtype, .rows = fixed.rows},
        .ask = {fixed.kind, fixed.wants_value, fixed.priority, .root = fixed.root,
                .part = fixed.part, .keeps_data = fixed.keeps_data,
                .compression = {.kind = fixed.compression, .threshold = fixed.threshold}},
        .squares = fixed.squares,
        .rounds = fixed.rounds,
        .breaks_key = fixed.breaks_key,
    };
    memcpy(&envelope->ask.recipe, start + recipe_at, recipe_bytes(&fixed));
    memcpy(&envelope->description, start + description_at, description_bytes(&fixed));
    if (fixed.status != SKV_OK)
        envelope->failure = skv__error_copy(fixed.status, start + message_at, fixed.message_bytes,
                                            fixed.cause, fixed.cause_offset);
    return true;
}
