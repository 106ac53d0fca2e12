#include "tools/json_out.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

void json_quote(FILE *stream, const char *text)
{
    putc('"', stream);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\')
            fprintf(stream, "\\%c", *c);
        else if (*c < ' ' || strchr("<>&\x7f", *c))
            fprintf(stream, "\\u%04x", *c);
        else if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) /* a terminal obeys these too */
            fprintf(stream, "\\u%04x", *++c);
        else
            putc(*c, stream);
    }
    putc('"', stream);
}

/* Writes what comes before a value, and returns the stream. */
static FILE *begin_value(struct json_out *out, const char *name)
{
    if (out->needs_comma)
        putc(',', out->stream);
    out->needs_comma = true;
    if (name) {
        json_quote(out->stream, name);
        putc(':', out->stream);
    }
    return out->stream;
}

void json_begin_object(struct json_out *out, const char *name)
{
    putc('{', begin_value(out, name));
    out->needs_comma = false;
}

void json_begin_array(struct json_out *out, const char *name)
{
    putc('[', begin_value(out, name));
    out->needs_comma = false;
}

void json_end_object(struct json_out *out)
{
    putc('}', out->stream);
    out->needs_comma = true;
}

void json_end_array(struct json_out *out)
{
    putc(']', out->stream);
    out->needs_comma = true;
}

void json_null(struct json_out *out, const char *name)
{
    fputs("null", begin_value(out, name));
}

void json_text(struct json_out *out, const char *name, const char *text)
{
    if (text)
        json_quote(begin_value(out, name), text);
    else
        json_null(out, name);
}

void json_integer(struct json_out *out, const char *name, int64_t value)
{
    fprintf(begin_value(out, name), "%" PRId64, value);
}

void json_boolean(struct json_out *out, const char *name, bool value)
{
    fputs(value ? "true" : "false", begin_value(out, name));
}

void json_number(struct json_out *out, const char *name, double value)
{
    if (!isfinite(value)) {
        json_null(out, name);
        return;
    }
    char digits[DBL_MAX_10_EXP + 8];
    int length = snprintf(digits, sizeof digits, "%.3f", fabs(value) < 0.0005 ? 0 : value);
    while (digits[length - 1] == '0')
        length--;
    length -= digits[length - 1] == '.';
    fwrite(digits, 1, length, begin_value(out, name));
}
