#include "runtime/transport/window.h"

#include "runtime/util.h"

#define LEAST_TOTAL_BYTES (256u << 10)
#define LEAST_BYTES (64u << 10)
#define MOST_BYTES (32u << 20)

/* Beyond the bare round trip, a confirmation waits for two progress threads to wake up on busy
 * cores, and behind the data that flows the other way. */
#define SLACK_SECONDS 0.005

/* Long enough to average over bursts. */
#define SAMPLE_SECONDS 0.016

/* The weight of a sample that is slower than the estimate. */
#define DECAY 0.125

void skv__window_init(struct skv__window *window, int ranks)
{
    uint64_t least = SKV__MAX(LEAST_TOTAL_BYTES / (unsigned)(ranks - 1), LEAST_BYTES);
    *window = (struct skv__window){.bytes = 2 * least, .least_bytes = least};
}

void skv__window_time_trip(struct skv__window *window, double now)
{
    if (window->timed_since == 0) {
        window->timed_position = window->sent;
        window->timed_since = now;
    }
}

static void take_sample(struct skv__window *window, double seconds)
{
    /* Counting the busier direction gives both ends the same window. Otherwise the larger one
     * delays the other's confirmations, and keeps it small. */
    uint64_t moved = SKV__MAX(window->confirmed - window->sample_confirmed,
                              window->received - window->sample_received);
    double rate = (double)moved / seconds;
    if (rate > window->rate)
        window->rate = rate;
    else if (window->was_limiting) /* otherwise we had too little to send, which says nothing */
        window->rate += DECAY * (rate - window->rate);
    else
        return;

    /* While the window is what limits the rate, this is larger than it, so it grows. */
    double bytes = window->rate * (2 * window->round_trip + SLACK_SECONDS);
    if (window->was_limiting || bytes > (double)window->bytes)
        window->bytes =
            (uint64_t)SKV__CLAMP(bytes, (double)window->least_bytes, (double)MOST_BYTES);
}

void skv__window_confirm(struct skv__window *window, uint64_t confirmed, bool has_backlog,
                         double now)
{
    window->confirmed = confirmed;
    if (window->timed_since != 0 && confirmed >= window->timed_position) {
        double trip = now - window->timed_since;
        if (window->round_trip == 0 || trip < window->round_trip)
            window->round_trip = trip;
        window->timed_since = 0;
    }

    window->was_limiting &= has_backlog;
    double seconds = now - window->sample_since;
    if (seconds < SKV__MAX(SAMPLE_SECONDS, 2 * window->round_trip))
        return;
    take_sample(window, seconds);
    window->sample_since = now;
    window->sample_confirmed = window->confirmed;
    window->sample_received = window->received;
    window->was_limiting = has_backlog;
}
