/* A run's findings as JSON, to put inside a larger object. docs/report.md lists the names. */
#ifndef TOOLS_REPORT_JSON_H
#define TOOLS_REPORT_JSON_H

#include "tools/json_out.h"
#include "tools/report/output.h"

/* Writes members into an open object: all but `stalls`, which grows with the trace. */
skv_status json_run_members(struct json_out *out, const struct run *run);

#endif
