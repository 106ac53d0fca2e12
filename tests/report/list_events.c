/* Prints what trace_read() makes of a trace's events, for reader.sh to compare with the file. */
#include "tools/json_out.h"
#include "tools/report/trace.h"

#include <stdlib.h>

/* Another event, known by its rank and its start. */
static void put_reference(struct json_out *out, const char *name, const struct trace *trace,
                          int32_t index)
{
    json_begin_array(out, name);
    if (index != NONE) {
        json_integer(out, NULL, trace->events[index].rank);
        json_number(out, NULL, trace->events[index].start);
    }
    json_end_array(out);
}

static void put_event(struct json_out *out, const struct trace *trace, const struct event *event)
{
    json_begin_object(out, NULL);
    json_integer(out, "rank", event->rank);
    json_number(out, "start", event->start);
    json_number(out, "end", event->end);
    json_number(out, "ready", event->ready);
    json_text(out, "name", trace->texts[event->name]);
    json_text(out, "kind", trace->texts[event->kind]);
    json_text(out, "key", event->key == NONE ? NULL : trace->keys[event->key].label);
    json_integer(out, "priority", event->priority);
    json_integer(out, "bytes", event->bytes);
    json_integer(out, "peer", event->peer);
    json_integer(out, "track", event->track == NONE ? NONE : (int)trace->tracks[event->track].kind);
    put_reference(out, "after", trace, event->after);
    put_reference(out, "ended_by", trace, event->ended_by);
    json_begin_array(out, "needs");
    for (int32_t i = 0; i < event->need_count; i++)
        put_reference(out, NULL, trace, trace->needs[event->first_need + i]);
    json_end_array(out);
    json_end_object(out);
}

int main(int argc, char **argv)
{
    struct trace trace;
    if (argc != 2 || trace_read(argv[1], &trace) != SKV_OK) {
        fprintf(stderr, "%s\n", argc == 2 ? skv_last_error() : "usage: list_events TRACE");
        return EXIT_FAILURE;
    }
    for (int32_t i = 0; i < trace.event_count; i++) {
        put_event(&(struct json_out){.stream = stdout}, &trace, &trace.events[i]);
        putchar('\n');
    }
    trace_free(&trace);
    return EXIT_SUCCESS;
}
