/* How many bytes may be on their way to one rank.
 *
 * Bytes that MPI or the kernel has taken cannot be overtaken by more urgent ones, so we hand over
 * little more than keeps the link busy: the link's rate times the time that a confirmation takes.
 */
#ifndef SKV_RUNTIME_TRANSPORT_WINDOW_H
#define SKV_RUNTIME_TRANSPORT_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

struct skv__window {
    uint64_t bytes; /* the limit on sent - confirmed */
    uint64_t least_bytes;
    /* Running totals. */
    uint64_t sent;
    uint64_t confirmed;
    uint64_t received;

    double round_trip; /* the shortest seen; 0 before the first */
    uint64_t timed_position;
    double timed_since; /* 0 if no round trip is being timed */

    double rate; /* bytes per second */
    double sample_since;
    uint64_t sample_confirmed;
    uint64_t sample_received;
    bool was_limiting; /* throughout the current sample, data was waiting for the window */
};

void skv__window_init(struct skv__window *window, int ranks);

static inline bool skv__window_is_open(const struct skv__window *window)
{
    return window->sent - window->confirmed < window->bytes;
}

/* After a packet that the peer will confirm at once has gone into `sent`. */
void skv__window_time_trip(struct skv__window *window, double now);

/* For each packet from the peer. `has_backlog`: more is queued for it. */
void skv__window_confirm(struct skv__window *window, uint64_t confirmed, bool has_backlog,
                         double now);

#endif
