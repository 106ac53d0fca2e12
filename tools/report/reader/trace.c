#include "tools/report/trace.h"

#include "examples/common/try.h"
#include "tools/report/reader/draft.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reading {
    struct draft draft;
    bool is_chrome_trace;
    char damage[256]; /* the first that was found before the file had shown itself to be ours */
};

/* What is damage in our trace is no fault in another tool's, or in a newer format. */
static skv_status take_entry(void *context, const struct entry *entry)
{
    struct reading *reading = context;
    reading->is_chrome_trace |= entry->values[FIELD_PH].type == VALUE_TEXT;
    skv_status status = draft_add(&reading->draft, entry);
    if (status != SKV_ERR_INVALID || reading->draft.declared_ranks)
        return status;
    if (!reading->damage[0])
        snprintf(reading->damage, sizeof reading->damage, "%s", skv_last_error());
    return SKV_OK;
}

static skv_status read_draft(struct reading *reading, const char *path, const char *name)
{
    struct draft *draft = &reading->draft;
    int32_t index;
    TRY(texts_add(&draft->texts, "", 0, &index));
    TRY(texts_add(&draft->texts, name, strlen(name), &index));
    draft->trace->path = draft->texts.items[index];

    TRY(entries_read(path, &draft->texts, take_entry, reading));
    if (!draft->declared_ranks)
        return skv_fail(SKV_ERR_INVALID, "not a StarKV trace: %s. STARKV_TRACE=FILE records one",
                        reading->is_chrome_trace
                            ? "it is another tool's Chrome trace, with no starkv_trace event"
                            : "it is JSON, but has no trace events");
    if (reading->damage[0])
        return skv_fail(SKV_ERR_INVALID, "%s", reading->damage);
    return draft_finish(draft);
}

skv_status trace_read(const char *path, struct trace *trace)
{
    *trace = (struct trace){0};
    struct reading reading = {.draft.trace = trace};
    struct draft *draft = &reading.draft;
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    skv_status status = read_draft(&reading, path, name);

    trace->texts = draft->texts.items;
    trace->text_count = draft->texts.count;
    numbering_free(&draft->texts.numbering);
    numbering_free(&draft->track_numbers);
    numbering_free(&draft->key_numbers);
    free(draft->ids);
    free(draft->need_ids);
    if (status == SKV_OK)
        return SKV_OK;
    trace_free(trace);
    return skv_fail(status, "%s: %s", name, skv_last_error());
}

void trace_free(struct trace *trace)
{
    for (int32_t i = 0; i < trace->rank_count; i++)
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            free(trace->ranks[i].counters[counter].samples);
    for (int32_t i = 0; i < trace->key_count; i++)
        free(trace->keys[i].label);
    for (int32_t i = 0; i < trace->text_count; i++)
        free(trace->texts[i]);
    free(trace->ranks);
    free(trace->tracks);
    free(trace->events);
    free(trace->needs);
    free(trace->texts);
    free(trace->keys);
    *trace = (struct trace){0};
}
