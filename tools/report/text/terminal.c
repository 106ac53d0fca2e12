#include "tools/report/text/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum {
    GAP = 2,
    NARROWEST_TEXT = 12,
    ESCAPE_WIDTH = 4
};

#define ELLIPSIS "..."

/* One character, or one byte that has to be escaped. */
struct glyph {
    int bytes;
    int width;
    bool is_escaped;
};

static struct glyph glyph_at(const char *text)
{
    wchar_t character = 0;
    size_t bytes = mbrtowc(&character, text, strnlen(text, MB_CUR_MAX), &(mbstate_t){0});
    bool reorders_text = (character >= 0x202a && character <= 0x202e) ||
                         (character >= 0x2066 && character <= 0x2069);
    int width = bytes > MB_CUR_MAX || reorders_text ? -1 : wcwidth(character);
    return width < 0 ? (struct glyph){1, ESCAPE_WIDTH, true} : (struct glyph){bytes, width, false};
}

static int width_of(const char *text, size_t length)
{
    int width = 0;
    for (const char *end = text + length; text < end;) {
        struct glyph glyph = glyph_at(text);
        width += glyph.width;
        text += glyph.bytes;
    }
    return width;
}

/* Prints, or with no stream skips, as much as fits in `room` columns and ends by `end`. Returns the
 * columns used. */
static int take(FILE *stream, const char **text, const char *end, int room)
{
    int used = 0;
    while (*text < end) {
        struct glyph glyph = glyph_at(*text);
        if (used + glyph.width > room)
            break;
        if (stream && glyph.is_escaped)
            fprintf(stream, "\\x%02x", (unsigned char)**text);
        else if (stream)
            fwrite(*text, 1, glyph.bytes, stream);
        used += glyph.width;
        *text += glyph.bytes;
    }
    return used;
}

/* Traces are UTF-8 whatever the user's locale. Without C.UTF-8, all but ASCII is escaped. */
void terminal_open(struct terminal *terminal, FILE *stream)
{
    *terminal = (struct terminal){.stream = stream};
    terminal->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    terminal->previous_locale = uselocale(terminal->utf8);
}

skv_status terminal_close(struct terminal *terminal)
{
    uselocale(terminal->previous_locale);
    if (terminal->utf8)
        freelocale(terminal->utf8);
    return terminal->status;
}

static char *format_text(struct terminal *terminal, const char *format, va_list arguments)
{
    char *text;
    if (terminal->status == SKV_OK && vasprintf(&text, format, arguments) >= 0)
        return text;
    terminal->status = skv_fail(SKV_ERR_NO_MEMORY, "out of memory");
    return NULL;
}

void blank_line(struct terminal *terminal)
{
    if (terminal->status == SKV_OK)
        putc('\n', terminal->stream);
}

static void wrap(FILE *stream, const char *lead, const char *text)
{
    const int indent = fprintf(stream, "%s", lead) > 0 ? (int)strlen(lead) : 0;
    const int room = TERMINAL_COLUMNS - indent;
    for (const char *end = text + strlen(text);;) {
        const char *stop = text;
        take(NULL, &stop, end, room);
        const char *space = stop < end ? memrchr(text, ' ', stop + 1 - text) : NULL;
        take(stream, &text, space ? space : stop, room);
        putc('\n', stream);
        text += strspn(text, " ");
        if (text == end)
            return;
        fprintf(stream, "%*s", indent, "");
    }
}

void paragraph(struct terminal *terminal, const char *lead, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(terminal, format, arguments);
    va_end(arguments);
    if (text)
        wrap(terminal->stream, lead, text);
    free(text);
}

void cell(struct terminal *terminal, const char *format, ...)
{
    if (terminal->row == TABLE_ROWS || terminal->column == TABLE_COLUMNS)
        return;
    va_list arguments;
    va_start(arguments, format);
    terminal->cells[terminal->row][terminal->column++] = format_text(terminal, format, arguments);
    va_end(arguments);
}

void end_row(struct terminal *terminal)
{
    terminal->row += terminal->row < TABLE_ROWS;
    terminal->column = 0;
}

static bool is_text_column(const char *alignments, int column)
{
    int last = (int)strlen(alignments) - 1;
    return alignments[column < last ? column : last] == 'l';
}

static void measure_columns(const struct terminal *terminal, const char *alignments, int *widths)
{
    int total = 0;
    for (int column = 0; column < TABLE_COLUMNS; column++) {
        for (int row = 0; row < terminal->row; row++) {
            const char *text = terminal->cells[row][column];
            int width = text ? width_of(text, strlen(text)) : 0;
            if (width > widths[column])
                widths[column] = width < TERMINAL_COLUMNS ? width : TERMINAL_COLUMNS;
        }
        total += widths[column] ? GAP + widths[column] : 0;
    }
    for (; total > TERMINAL_COLUMNS; total--) {
        int *widest = &(int){NARROWEST_TEXT};
        for (int column = 0; column < TABLE_COLUMNS; column++)
            if (is_text_column(alignments, column) && widths[column] > *widest)
                widest = &widths[column];
        --*widest;
    }
}

/* Returns the columns used. Names that are alike tend to differ at one end or the other. */
static int print_shortened(FILE *stream, const char *text, int room)
{
    const char *end = text + strlen(text);
    int left = width_of(text, end - text), used = 0;
    if (left > room) {
        used = take(stream, &text, end, (room - (int)strlen(ELLIPSIS)) / 2);
        left -= used;
        fputs(ELLIPSIS, stream);
        for (used += strlen(ELLIPSIS); left > room - used && text < end;)
            left -= take(NULL, &text, text + 1, ESCAPE_WIDTH);
    }
    return used + take(stream, &text, end, room - used);
}

static void print_row(FILE *stream, char *const *cells, const int *widths, const char *alignments)
{
    int spaces = 0;
    for (int column = 0; column < TABLE_COLUMNS && cells[column]; column++) {
        const char *text = cells[column];
        int padding = widths[column] - width_of(text, strlen(text));
        bool pads_before = !is_text_column(alignments, column) && padding > 0;
        spaces += GAP + (pads_before ? padding : 0);
        if (*text) {
            fprintf(stream, "%*s", spaces, "");
            spaces = 0;
        }
        int used = print_shortened(stream, text, widths[column]);
        spaces += pads_before ? 0 : widths[column] - used;
    }
    putc('\n', stream);
}

void end_table(struct terminal *terminal, const char *alignments)
{
    int widths[TABLE_COLUMNS] = {0};
    measure_columns(terminal, alignments, widths);
    for (int row = 0; row < terminal->row; row++) {
        if (terminal->status == SKV_OK)
            print_row(terminal->stream, terminal->cells[row], widths, alignments);
        for (int column = 0; column < TABLE_COLUMNS; column++)
            free(terminal->cells[row][column]);
    }
    memset(terminal->cells, 0, sizeof terminal->cells);
    terminal->row = 0;
}
