/* How many bytes may be on their way to one rank.
 *
 * Bytes that MPI or the kernel has taken cannot be overtaken by more urgent ones, so we hand over
 * little more than keeps the link busy until the next poll. Confirmations queue behind the data
 * that flows the other way, and so come late and in bursts. Each therefore carries the time at
 * which it was written, from which we take both the link's rate and the bytes that have left since.
 */
#ifndef SKV_RUNTIME_TRANSPORT_WINDOW_H
#define SKV_RUNTIME_TRANSPORT_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

struct skv__confirmation {
    uint64_t bytes;      /* of ours that the peer has received */
    double written_at;   /* on the peer's clock */
    double clock_offset; /* the peer's, as below; NaN if it has not heard from us */
};

struct skv__window {
    uint64_t bytes; /* what may be in the network; at most twice that is ever unconfirmed */
    uint64_t least_bytes;
    /* Running totals. */
    uint64_t sent;
    uint64_t confirmed;
    uint64_t received;

    double clock_offset; /* our clock minus the peer's, plus the shortest one-way time */
    double offset_at;
    double draining_from; /* since when, on our clock, unconfirmed bytes have been leaving */

    double round_trip; /* with no queue: the sum of the two ends' offsets */

    double rate; /* bytes per second */
    struct skv__confirmation sample_start;
    bool was_busy; /* throughout the current sample, we had more for the link */
};

void skv__window_init(struct skv__window *window, int ranks);

bool skv__window_is_open(const struct skv__window *window, double now);

void skv__window_send(struct skv__window *window, uint64_t bytes, double now);

/* For each packet from the peer. `has_backlog`: more is queued for it. */
void skv__window_confirm(struct skv__window *window, struct skv__confirmation confirmation,
                         bool has_backlog, double now);

#endif
