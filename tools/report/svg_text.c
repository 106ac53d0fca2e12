#include "tools/report/svg_text.h"

#include <math.h>
#include <string.h>

static size_t character_length(const char *text)
{
    size_t length = 1;
    while (((unsigned char)text[length] & 0xC0) == 0x80)
        length++;
    return length;
}

/* In ems. Most characters of three bytes or more are ideographs or emoji. */
static double character_width(const char *text)
{
    if (character_length(text) > 2 || strchr("mwMW@%", *text))
        return 0.95;
    if (strchr(" .,:;'!|()[]fijlrtI", *text))
        return 0.32;
    return *text >= 'A' && *text <= 'Z' ? 0.7 : 0.58;
}

double svg_text_width(const char *text, double size)
{
    double width = 0;
    for (; *text; text += character_length(text))
        width += character_width(text) * size;
    return width;
}

/* XML has no way to write most control characters, U+FFFE or U+FFFF. */
static void write_character(FILE *stream, const char *text)
{
    if ((unsigned char)*text < ' ' || strncmp(text, "\xEF\xBF\xBE", 3) == 0 ||
        strncmp(text, "\xEF\xBF\xBF", 3) == 0)
        fputs("&#xFFFD;", stream);
    else if (strchr("<>&", *text))
        fprintf(stream, "&#%d;", *text);
    else
        fwrite(text, 1, character_length(text), stream);
}

void svg_write_text(FILE *stream, const char *text, double size, double width)
{
    double room = svg_text_width(text, size) <= width ? INFINITY : width - size;
    for (; *text; text += character_length(text)) {
        room -= character_width(text) * size;
        if (room < 0) {
            fputs("…", stream);
            return;
        }
        write_character(stream, text);
    }
}

void svg_write_label(FILE *stream, const char *style, double x, double y, const char *text,
                     double size, double width)
{
    fprintf(stream, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\" font-size=\"%g\">", style, x, y,
            size);
    svg_write_text(stream, text, size, width);
    fputs("</text>\n", stream);
}

struct phrase svg_duration(double microseconds)
{
    struct phrase result = {"unknown"};
    if (!isfinite(microseconds))
        return result;
    const int unit = microseconds >= 999500 ? 2 : microseconds >= 999.5 || microseconds == 0;
    const double value = microseconds / pow(1000, unit);
    snprintf(result.text, sizeof result.text, "%.*g %s", value < 999.5 ? 3 : 6, value,
             (const char *[]){"µs", "ms", "s"}[unit]);
    return result;
}
