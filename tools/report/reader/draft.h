/* A trace while it is being read: in the file's order, and with ids in place of indices. */
#ifndef TOOLS_REPORT_READER_DRAFT_H
#define TOOLS_REPORT_READER_DRAFT_H

#include "tools/report/reader/entries.h"
#include "tools/report/trace.h"

#define TRACE_FORMAT 1

/* 0 stands for none. */
struct event_ids {
    int64_t own;
    int64_t after;
    int64_t ended_by;
};

struct draft {
    struct trace *trace; /* has the ranks, tracks, keys and events so far */
    struct texts texts;
    struct numbering track_numbers; /* of a pid and a tid */
    struct numbering key_numbers;
    struct event_ids *ids; /* one for each event */
    int32_t id_count;
    int64_t *need_ids;
    int32_t need_count;
    int32_t declared_ranks; /* 0 until starkv_trace is seen */
};

/* Fails with SKV_ERR_INVALID if the entry is damaged, and SKV_ERR_UNSUPPORTED if it declares a
 * newer format. */
skv_status draft_add(struct draft *draft, const struct entry *entry);

/* Extends the trace to `count` ranks, if it has fewer. */
skv_status draft_add_ranks(struct draft *draft, int32_t count);

/* Sorts the trace, links its events and labels its keys. */
skv_status draft_finish(struct draft *draft);

#endif
