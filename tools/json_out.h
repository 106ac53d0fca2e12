/* Writes JSON to a stream. The text is also safe inside an HTML script element. */
#ifndef TOOLS_JSON_OUT_H
#define TOOLS_JSON_OUT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start with {.stream = stream}. It places the commas. */
struct json_out {
    FILE *stream;
    bool needs_comma;
};

/* Each writes a member `name` of an object or, if `name` is null, a bare value. */
void json_begin_object(struct json_out *out, const char *name);
void json_begin_array(struct json_out *out, const char *name);
void json_text(struct json_out *out, const char *name, const char *text); /* UTF-8, or null */
void json_integer(struct json_out *out, const char *name, int64_t value);
void json_boolean(struct json_out *out, const char *name, bool value);
void json_null(struct json_out *out, const char *name);

/* With up to three decimals; null if it is not finite. */
void json_number(struct json_out *out, const char *name, double value);

void json_end_object(struct json_out *out);
void json_end_array(struct json_out *out);

/* Only the string, in its quotes. */
void json_quote(FILE *stream, const char *text);

#endif
