/* Writes a form of the report to a file. */
#ifndef TOOLS_REPORT_SAVE_H
#define TOOLS_REPORT_SAVE_H

#include "tools/report/output.h"

typedef skv_status report_writer(FILE *stream, const struct run *runs, int count);

/* After a failure, whatever file was at `path` is as it was. The message names the path. */
skv_status save(const char *path, report_writer *writer, const struct run *runs, int count);

#endif
