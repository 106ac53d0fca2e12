/* One check's run on one rank, with a runtime and a store of its own.
 *
 * A failure is noted and the check goes on, so that the ranks keep making the same calls. */
#ifndef TOOLS_CONFORM_TRIAL_H
#define TOOLS_CONFORM_TRIAL_H

#include <starkv.h>

#include <stdatomic.h>

enum {
    MESSAGE_BYTES = 1024
};

struct subject {
    const char *type;
    const char *plugin; /* may be null */
    double timeout_seconds;
};

struct trial {
    struct subject subject;
    skv_runtime *runtime;
    skv_store *store;
    int rank; /* these two are the store's */
    int ranks;
    int tensors_made;

    const char *lacks; /* why the check is skipped; static */
    skv_status status; /* these two of the first failure */
    char message[MESSAGE_BYTES];
    bool has_lost_touch; /* a time-out or a failure to communicate, first or not */

    /* For the watchdog: a call in hand that runs the back end's code with no time-out. */
    _Atomic(const char *) unguarded_call;
    _Atomic double called_at_ms;
};

/* Notes a call's result, and gives whether it succeeded. */
bool attempt(struct trial *trial, skv_status status);

/* The status of a wrong result. */
#define WRONG SKV_ERR_MISMATCH

/* Whether the store has it; if not, the check counts as skipped. */
bool needs(struct trial *trial, const char *capability);
bool can(struct trial *trial, const char *capability);

/* ---- The calls that the watchdog watches ---- */

void load_plugin(struct trial *trial);

/* Null after a failure. */
skv_store *open_store(struct trial *trial);
void close_store(struct trial *trial, skv_store *store);

/* ---- Tensors with known contents ---- */

/* Element i is offset + factor * (the sum over some ranks of a small whole number that follows from
 * the seed, the rank and i), brought within `limit` of 0 if that is set. */
struct numbers {
    int seed;
    int first_rank;
    int ranks;
    double factor;
    double offset;
    double limit;
};

struct numbers of_rank(int seed, int rank);
struct numbers of_this_rank(const struct trial *trial, int seed);
struct numbers of_all_ranks(const struct trial *trial, int seed);

/* Vectors, which take turns among the host and the runtime's devices, and last as long as the
 * runtime. Null after a failure. The second is float32, and the third float64. */
skv_tensor *new_typed(struct trial *trial, skv_dtype dtype, int64_t count, struct numbers numbers);
skv_tensor *new_value(struct trial *trial, int64_t count, struct numbers numbers);
skv_tensor *new_output(struct trial *trial, int64_t count);

/* These wait for the tensors, which are float32 or float64. `what` describes the result. The last
 * two allow an error of `tolerance` times the larger of 1 and the expected number. */
void expect(struct trial *trial, const char *what, skv_tensor *tensor, struct numbers numbers);
void expect_about(struct trial *trial, const char *what, skv_tensor *tensor, struct numbers numbers,
                  double tolerance);
void expect_alike(struct trial *trial, const char *what, skv_tensor *tensor, skv_tensor *model,
                  double tolerance);

/* ---- Short forms of a store's calls ---- */

void init_key(struct trial *trial, skv_key key, int64_t count, int seed);

/* Each gives its output, a new tensor. The first pushes this rank's numbers of that seed. */
skv_tensor *pushpull(struct trial *trial, skv_key key, int64_t count, int seed);
skv_tensor *pull(struct trial *trial, skv_key key, int64_t count);

#endif
