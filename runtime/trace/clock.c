/* Rank 0 asks each rank for its time, again and again. The answer with the shortest round trip was
 * given within half that trip of its middle. */
#include "runtime/trace/clock.h"

#include "runtime/runtime.h"
#include "runtime/transport/transport.h"
#include "runtime/util.h"

#include <math.h>
#include <stdio.h>

#define QUESTIONS 16

int64_t skv__trace_time(const struct skv__clock *clock, double time)
{
    double span = clock->last.time - clock->first.time;
    double share = span > 0 ? SKV__CLAMP((time - clock->first.time) / span, 0, 1) : 0;
    double offset = clock->first.offset + share * (clock->last.offset - clock->first.offset);
    return llround(fmax(time + offset - clock->origin, 0) * 1e9);
}

/* From a rank to rank 0 when it arrives, and back when all have. */
struct note {
    int64_t status;
    char message[SKV__MESSAGE_BYTES];
    struct skv__trace_terms terms;
    struct skv__clock_reading reading;
};

struct meeting {
    const char *call;
    skv_runtime *runtime;
    struct skv__error *failure;   /* that some rank brought */
    struct skv__error *breakdown; /* of the meeting itself, which then does nothing more */
};

static void swap(struct meeting *meeting, struct skv__swap swap)
{
    if (!meeting->breakdown)
        meeting->breakdown = skv__transport_swap(meeting->runtime->transport, meeting->call, swap);
}

static void send_note(struct meeting *meeting, int rank, struct note *note)
{
    note->status = meeting->failure ? meeting->failure->status : SKV_OK;
    snprintf(note->message, sizeof note->message, "%s",
             meeting->failure ? meeting->failure->message : "");
    swap(meeting, (struct skv__swap){rank, .out = note, .out_bytes = sizeof *note});
}

/* Gives the note's failure. */
static struct skv__error *receive_note(struct meeting *meeting, int rank, struct note *note)
{
    swap(meeting, (struct skv__swap){rank, .in = note, .in_bytes = sizeof *note});
    if (meeting->breakdown || note->status == SKV_OK)
        return NULL;
    return skv__error_new(skv__known_failure((int)note->status), "%.*s",
                          (int)sizeof note->message - 1, note->message);
}

static struct skv__clock_reading read_clock_of(struct meeting *meeting, int rank)
{
    struct skv__clock_reading best = {.error = INFINITY};
    for (int i = 0; i < QUESTIONS; i++) {
        double asked = skv__now();
        double theirs = 0;
        swap(meeting, (struct skv__swap){rank, &asked, sizeof asked, &theirs, sizeof theirs});
        double half_trip = (skv__now() - asked) / 2;
        if (half_trip < best.error)
            best = (struct skv__clock_reading){theirs, asked + half_trip - theirs, half_trip};
    }
    /* Ranks on one host share a clock, which no estimate improves. */
    if (fabs(best.offset) <= best.error)
        best = (struct skv__clock_reading){best.time, 0, best.error + fabs(best.offset)};
    return best;
}

static void lead(struct meeting *meeting, const struct skv__trace_terms *terms)
{
    int ranks = meeting->runtime->ranks;
    struct skv__clock_reading *readings = calloc((size_t)ranks, sizeof *readings);
    if (!readings)
        skv__error_keep_first(&meeting->failure, skv__error_of_call(SKV__NO_MEMORY(meeting->call)));
    struct note note = {0};
    for (int rank = 1; rank < ranks; rank++) {
        skv__error_keep_first(&meeting->failure, receive_note(meeting, rank, &note));
        struct skv__clock_reading reading = read_clock_of(meeting, rank);
        if (readings)
            readings[rank] = reading;
    }
    note.terms = *terms;
    for (int rank = 1; rank < ranks; rank++) {
        if (readings)
            note.reading = readings[rank];
        send_note(meeting, rank, &note);
    }
    free(readings);
}

static void attend(struct meeting *meeting, struct skv__trace_terms *terms,
                   struct skv__clock_reading *reading)
{
    struct note note = {0};
    send_note(meeting, 0, &note);
    for (int i = 0; i < QUESTIONS; i++) {
        double time;
        swap(meeting, (struct skv__swap){0, .in = &time, .in_bytes = sizeof time});
        time = skv__now();
        swap(meeting, (struct skv__swap){0, .out = &time, .out_bytes = sizeof time});
    }
    struct skv__error *first = receive_note(meeting, 0, &note);
    if (meeting->breakdown)
        return;
    skv__error_release(meeting->failure);
    meeting->failure = first;
    *terms = note.terms;
    *reading = note.reading;
}

struct skv__error *skv__trace_meet(const char *call, skv_runtime *runtime,
                                   struct skv__error *failure, struct skv__trace_terms *terms,
                                   struct skv__clock_reading *reading)
{
    struct meeting meeting = {call, runtime, failure, NULL};
    *reading = (struct skv__clock_reading){.time = skv__now()};
    if (runtime->rank == 0)
        lead(&meeting, terms);
    else
        attend(&meeting, terms, reading);
    skv__error_keep_first(&meeting.failure, meeting.breakdown);
    return meeting.failure;
}
