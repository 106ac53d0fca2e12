/* The sections of the text that follow the answer, and how the text shows numbers. */
#ifndef TOOLS_REPORT_TEXT_DETAILS_H
#define TOOLS_REPORT_TEXT_DETAILS_H

#include "tools/report/output.h"
#include "tools/report/phrase.h"
#include "tools/report/text/terminal.h"

#define LEAST_SHOWN 5.0 /* microseconds; less is shown as 0 */

/* Each gives "-" for what is not finite. */
struct phrase as_ms(double microseconds); /* without the unit */
struct phrase as_percent(double part, double whole);

/* A heading, after a blank line. */
void section(struct terminal *terminal, const char *title);

/* A row of a table, from a list that ends with null. */
void headings(struct terminal *terminal, const char *const *names);

skv_status print_details(struct terminal *terminal, const struct run *run);

#endif
