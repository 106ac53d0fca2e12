#include "program.h"

#include "random.h"

/* A bit for each key, and then one for each tensor. */
typedef uint64_t footprint;

_Static_assert(KEYS + TENSORS <= 64, "a footprint has 64 bits");

static footprint key_bit(int key)
{
    return key == WHOLE_STORE ? UINT64_MAX : (footprint)1 << key;
}

static footprint tensor_bit(int tensor)
{
    return tensor == NO_GRADIENT ? 0 : (footprint)1 << (KEYS + tensor);
}

static footprint list_footprint(const struct list *list)
{
    footprint bits = 0;
    for (int i = 0; i < list->count; i++)
        bits |= key_bit(list->items[i].key) | tensor_bit(list->items[i].tensor);
    return bits;
}

/* Never 0, so that nothing moves past an operation that touches everything. */
static footprint footprint_of(const struct program *program, int number, int rank)
{
    const struct operation *operation = &program->operations[number];
    const struct call *call = &operation->calls[rank];
    footprint listed = list_footprint(&call->values) | list_footprint(&call->outs);
    if (operation->kind == OP_PUSH && program->traits.asynchronous)
        return key_bit(WHOLE_STORE);
    if (operation->kind == OP_ROW_PULL)
        for (int i = 0; i < call->outs.count; i++)
            listed |= tensor_bit(call->ids[i]);
    if (operation->kind == OP_RETAIN)
        return tensor_bit(call->target) | tensor_bit(call->source) | tensor_bit(call->ids[0]);
    if (operation->kind == OP_FILL_TASK || operation->kind == OP_MIX_TASK)
        return tensor_bit(call->target) | tensor_bit(call->source);
    return listed ? listed : key_bit(operation->key);
}

void choose_issue_order(const struct program *program, int rank, int order[MAX_OPERATIONS])
{
    struct random random = {program->seed * MAX_RANKS + (uint64_t)rank};
    for (int next = 0; next < program->count; next++) {
        footprint bits = footprint_of(program, next, rank);
        int place = next;
        while (place > 0 && !one_in(&random, 4) &&
               !(footprint_of(program, order[place - 1], rank) & bits)) {
            order[place] = order[place - 1];
            place--;
        }
        order[place] = next;
    }
}
