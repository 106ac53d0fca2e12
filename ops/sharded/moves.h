/* Dense data that NCCL moves. A slice's owner offers a move to the sequencer, and the moves of one
 * batch are one group of collectives. */
#ifndef SKV_OPS_SHARDED_MOVES_H
#define SKV_OPS_SHARDED_MOVES_H

#include "ops/sharded/engine.h"
#include "runtime/device/clique.h"

/* What all ranks are told. Has no padding. */
struct move_terms {
    int64_t key_number;
    int64_t slice;
    int64_t elements;
    uint64_t rounds; /* that the slice has had */
    uint16_t kind;   /* an enum move_kind */
    uint16_t dtype;
    uint32_t terms; /* of a sum between ranks: how many have data */
};

struct move {
    struct move_terms terms;
    skv_key name;
    int owner;
    struct slice *slice; /* null on other ranks; reserved until the move has ended */
    struct payload input;
    struct payload result;
    const void *arrives_at; /* if the result is to be copied from there */
};

struct group {
    struct engine *engine;
    struct skv__clique *clique;
    struct move *moves;
    size_t count;
    struct buffer *buffers;
};

/* The functions have the engine's lock, but for `run`. */
struct route {
    /* Whether the slice's round, or `pull` if that is not null, has use for such a move. Sets
     * `dtype` and `terms`. */
    bool (*plan)(const struct slice *slice, enum move_kind kind, const struct request *pull,
                 struct move_terms *terms);
    /* May be null. */
    void (*prepare)(struct engine *engine, struct move *move);
    /* Inside work. */
    void (*run)(struct group *group);
    /* After a success. Takes the move's result. */
    void (*conclude)(struct engine *engine, struct move *move);
};

extern const struct route skv__between_gpus;
extern const struct route skv__between_ranks;

static inline size_t bytes_of(const struct move *move)
{
    return (size_t)move->terms.elements * skv_dtype_size(move->terms.dtype);
}

/* Inside work, which null fails. The first lasts as long as the group; the second is the move's
 * result. Neither is reused while NCCL may still touch it. */
void *skv__group_buffer(struct group *group, int member, size_t bytes);
void *skv__move_result(struct group *group, struct move *move, int member);

#endif
