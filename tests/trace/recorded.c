#include "tests/trace/recorded.h"

#include "tests/harness.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static yajl_val root;
static yajl_val events;

const char *in_job_folder(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", job_folder(), name);
    return path;
}

void load_trace(const char *name)
{
    yajl_tree_free(root);
    FILE *file = fopen(in_job_folder(name), "r");
    CHECK(file);
    char *text = NULL;
    size_t room = 0;
    CHECK(getdelim(&text, &room, '\0', file) > 0);
    fclose(file);
    char problem[256];
    root = yajl_tree_parse(text, problem, sizeof problem);
    free(text);
    if (!root)
        FAIL("%s is not JSON: %s", name, problem);
    events = field_of(root, "traceEvents");
    CHECK(YAJL_IS_ARRAY(events));
}

yajl_val field_of(yajl_val event, const char *name)
{
    yajl_val field = yajl_tree_get(event, (const char *[]){name, NULL}, yajl_t_any);
    return field ? field : yajl_tree_get(event, (const char *[]){"args", name, NULL}, yajl_t_any);
}

double number_of(yajl_val event, const char *name)
{
    yajl_val field = field_of(event, name);
    if (!YAJL_IS_DOUBLE(field))
        FAIL("\"%s\" has no number \"%s\"", text_of(event, "name"), name);
    return YAJL_GET_DOUBLE(field);
}

const char *text_of(yajl_val event, const char *name)
{
    yajl_val field = field_of(event, name);
    if (!YAJL_IS_STRING(field))
        FAIL("an event has no text \"%s\"", name);
    return field->u.string;
}

double end_of(yajl_val event)
{
    return field_of(event, "end") ? number_of(event, "end")
                                  : number_of(event, "ts") + number_of(event, "dur");
}

/* Not the end of an operation or of a flow. */
static bool is_whole(yajl_val event)
{
    return field_of(event, "args") != NULL;
}

static bool matches(yajl_val event, int rank, const char *name)
{
    return is_whole(event) && number_of(event, "pid") == rank &&
           strcmp(text_of(event, "name"), name) == 0;
}

size_t count_events(int rank, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < events->u.array.len; i++)
        count += matches(events->u.array.values[i], rank, name);
    return count;
}

yajl_val nth_event(int rank, const char *name, size_t index)
{
    for (size_t i = 0; i < events->u.array.len; i++)
        if (matches(events->u.array.values[i], rank, name) && index-- == 0)
            return events->u.array.values[i];
    FAIL("rank %d has too few events \"%s\"", rank, name);
}

yajl_val only_event(int rank, const char *name)
{
    if (count_events(rank, name) != 1)
        FAIL("rank %d has %zu events \"%s\"", rank, count_events(rank, name), name);
    return nth_event(rank, name, 0);
}

yajl_val event_after(yajl_val event)
{
    double id = number_of(event, "after");
    for (size_t i = 0; i < events->u.array.len; i++) {
        yajl_val other = events->u.array.values[i];
        if (is_whole(other) && field_of(other, "id") && number_of(other, "id") == id)
            return other;
    }
    FAIL("\"%s\" comes after an event that is missing", text_of(event, "name"));
}

int needs(yajl_val event, yajl_val earlier)
{
    yajl_val list = field_of(event, "needs");
    for (size_t i = 0; list && i < list->u.array.len; i++)
        if (YAJL_GET_DOUBLE(list->u.array.values[i]) == number_of(earlier, "id"))
            return 1;
    return 0;
}
