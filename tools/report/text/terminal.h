/* Paragraphs and tables for a terminal. Whatever in their text is not printable is shown as \xNN.
 */
#ifndef TOOLS_REPORT_TEXT_TERMINAL_H
#define TOOLS_REPORT_TEXT_TERMINAL_H

#include <starkv/base.h>

#include <locale.h>
#include <stdio.h>

enum {
    TERMINAL_COLUMNS = 100,
    TABLE_ROWS = 24,
    TABLE_COLUMNS = 12
};

/* After a failure the calls do nothing, and terminal_close() returns it. */
struct terminal {
    FILE *stream;
    locale_t utf8;
    locale_t previous_locale;
    skv_status status;
    char *cells[TABLE_ROWS][TABLE_COLUMNS]; /* of the table being built; any more are left out */
    int row;
    int column;
};

void terminal_open(struct terminal *terminal, FILE *stream);
skv_status terminal_close(struct terminal *terminal);

/* Wrapped at spaces. `lead` begins the first line, and the others are indented as far. */
void paragraph(struct terminal *terminal, const char *lead, const char *format, ...) SKV_PRINTF(3);
void blank_line(struct terminal *terminal);

void cell(struct terminal *terminal, const char *format, ...) SKV_PRINTF(2);
void end_row(struct terminal *terminal);

/* Prints the rows. `alignments` has an 'l' for each column of text and an 'r' for each of numbers;
 * the last stands for any further columns. Text loses its middle where the table is too wide. */
void end_table(struct terminal *terminal, const char *alignments);

#endif
