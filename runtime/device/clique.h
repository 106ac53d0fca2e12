/* A clique is a set of GPUs that run NCCL's collectives together: all those of this process, or
 * one of each rank. It has its own streams, and never waits for longer than the time-out allows.
 * For one thread at a time, unless a function says otherwise. */
#ifndef SKV_RUNTIME_DEVICE_CLIQUE_H
#define SKV_RUNTIME_DEVICE_CLIQUE_H

#include "runtime/device/work.h"

struct skv__clique;
struct skv__transport;

/* One GPU's part in a collective, with the arguments of NCCL's function of that name. */
struct skv__collective {
    enum {
        SKV__REDUCE,
        SKV__BROADCAST,
        SKV__REDUCE_SCATTER,
        SKV__ALL_GATHER
    } kind;
    int member;       /* among the clique's GPUs in this process */
    const void *from; /* these two are on that GPU */
    void *to;
    size_t count;
    skv_dtype dtype; /* 0: bytes; not half precision */
    int root;        /* a member, or between ranks a rank */
};

/* With a transport all ranks call it, each brings its first GPU, and all get the same result. */
skv_status skv__clique_open(const char *call, skv_runtime *runtime,
                            struct skv__transport *transport, struct skv__clique **clique);

/* Null is allowed. */
void skv__clique_close(struct skv__clique *clique);

/* Its GPUs in this process. Any thread may ask. */
int skv__clique_size(const struct skv__clique *clique);
struct skv__device *skv__clique_device(const struct skv__clique *clique, int member);

/* Inside work, whose failure theirs is. The second waits for the work so far, runs what was added
 * as one group, and waits for that. A failure of NCCL, or a time-out, breaks the clique. */
void skv__clique_add(struct skv__clique *clique, struct skv__collective collective);
void skv__clique_run(struct skv__clique *clique);

bool skv__clique_is_broken(const struct skv__clique *clique);

/* Whether NCCL has not stopped though it was aborted. The buffers of the last run must then never
 * be freed. */
bool skv__clique_is_stuck(const struct skv__clique *clique);

/* From any thread: ends the current run, and fails later ones, with this failure. */
void skv__clique_cancel(struct skv__clique *clique, struct skv__error *failure);

/* ---- For skv__clique_open() ---- */

struct skv__clique_id {
    char bytes[128];
};

/* Null if this build has it. */
const char *skv__why_no_nccl(void);

struct skv__error *skv__clique_new_id(struct skv__clique_id *id);

/* With `ranks` 1 it takes all the runtime's GPUs. Close the clique whatever the result. */
struct skv__error *skv__clique_begin(const struct skv__clique_id *id, int rank, int ranks,
                                     double timeout, struct skv__clique **result);

/* Waits for at most `seconds` for it to connect, and fails once that has taken the time-out. */
struct skv__error *skv__clique_await(struct skv__clique *clique, double seconds, bool *is_ready);

#endif
