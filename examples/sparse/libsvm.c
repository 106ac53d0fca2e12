#include "examples/sparse/libsvm.h"

#include "examples/common/checksum.h"
#include "examples/common/try.h"
#include "examples/sparse/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\v\f"
#define DIGITS "0123456789"

enum {
    MAX_QUOTED_BYTES = 40,
    MAX_CAUSE_BYTES = 512
};

/* ---- Messages ---- */

struct quotation {
    char text[4 * MAX_QUOTED_BYTES + sizeof "..."];
};

/* The start of a token, with bytes that a terminal would hide or obey spelled out. */
static struct quotation quote(const char *token)
{
    struct quotation quotation = {""};
    char *end = quotation.text;
    for (int i = 0; *token && i < MAX_QUOTED_BYTES; i++) {
        const unsigned char byte = (unsigned char)*token++;
        end += snprintf(end, sizeof "\\xff", byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    if (*token)
        memcpy(end, "...", sizeof "...");
    return quotation;
}

static skv_status refuse(const char *what, const char *token, const char *cause)
{
    const struct quotation quotation = quote(token);
    return skv_fail(SKV_ERR_INVALID, "%s '%s' %s", what, quotation.text, cause);
}

skv_status libsvm_locate_failure(skv_status status, const char *path, int64_t line)
{
    if (status == SKV_OK)
        return SKV_OK;
    char cause[MAX_CAUSE_BYTES];
    snprintf(cause, sizeof cause, "%s", skv_last_error());
    if (line == 0)
        return skv_fail(status, "%s: %s", path, cause);
    return skv_fail(status, "%s:%" PRId64 ": %s", path, line, cause);
}

/* ---- Tokens ---- */

static bool is_digits(const char *text)
{
    return *text && text[strspn(text, DIGITS)] == '\0';
}

static skv_status parse_number(const char *what, const char *text, double *number)
{
    char *end = NULL;
    *number = strtod(text, &end);
    if (*end == ',')
        return refuse(what, text, "has a comma; use a decimal point, and spaces between features");
    if (end == text || *end != '\0' || strpbrk(text, "xX"))
        return refuse(what, text, "is not a number");
    if (isnan(*number) || strpbrk(text, "iI"))
        return refuse(what, text, "is not finite");
    if (isinf((float)*number))
        return refuse(what, text, "overflows float32");
    return SKV_OK;
}

static skv_status parse_label(const char *text, int32_t *label)
{
    if (strpbrk(text, ",;"))
        return refuse("label", text,
                      "looks like CSV or several labels; a line is 'label index:value ...'");
    if (strchr(text, ':'))
        return refuse("the line starts with", text, "and has no label");
    double number = 0;
    TRY(parse_number("label", text, &number));
    if (number != floor(number) || fabs(number) > INT32_MAX)
        return refuse("label", text, "is not a class; use 0 and 1, or -1 and +1");
    *label = (int32_t)number;
    return SKV_OK;
}

static skv_status parse_index(const char *text, uint64_t *index)
{
    if (*text == '-' && is_digits(text + 1))
        return refuse("index", text, "is negative");
    if (!is_digits(text + (*text == '+')))
        return refuse("index", text, "is not a whole number written in digits");
    errno = 0;
    *index = strtoull(text, NULL, 10);
    return errno ? refuse("index", text, "is above 2^64 - 1") : SKV_OK;
}

static skv_status parse_feature(char *token, struct dataset *dataset)
{
    char *colon = strchr(token, ':');
    if (!colon)
        return refuse("feature", token, "is not index:value; is the file a table, such as CSV?");
    if (colon == token)
        return refuse("feature", token, "has no index");
    if (colon[1] == '\0')
        return refuse("feature", token, "has no value");
    *colon = '\0';
    const char *value_text = colon + 1;
    if (strcmp(token, "qid") == 0)
        return is_digits(value_text + (*value_text == '-'))
                   ? SKV_OK
                   : refuse("qid", value_text, "is not a whole number");
    uint64_t index = 0;
    double value = 0;
    TRY(parse_index(token, &index));
    TRY(parse_number("value", value_text, &value));
    return dataset_add_feature(dataset, index, (float)value);
}

/* ---- Lines ---- */

static skv_status parse_example(char *line, int64_t line_number, struct dataset *dataset,
                                struct classes *classes)
{
    char *rest = NULL;
    int32_t label = 0;
    TRY(parse_label(strtok_r(line, BLANKS, &rest), &label));
    for (char *token; (token = strtok_r(NULL, BLANKS, &rest));)
        TRY(parse_feature(token, dataset));
    TRY(classes_note(classes, label, line_number));
    return dataset_end_example(dataset, label);
}

static skv_status parse_lines(struct lines *lines, struct part part, struct dataset *dataset,
                              struct classes *classes, struct libsvm_scan *scan)
{
    for (uint64_t example_number = 0;;) {
        char *line = NULL;
        scan->line++;
        TRY(lines_next(lines, &line));
        if (!line)
            return SKV_OK;
        line += strspn(line, BLANKS);
        const size_t length = strcspn(line, "#");
        if (length == 0)
            continue;
        line[length] = '\0';
        scan->checksum = checksum_add(scan->checksum, line, length + 1);
        if (part_holds(part, example_number++))
            TRY(parse_example(line, scan->line, dataset, classes));
    }
}

static skv_status parse_in_c_locale(struct lines *lines, struct part part, struct dataset *dataset,
                                    struct classes *classes, struct libsvm_scan *scan)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return skv_fail(SKV_ERR_NO_MEMORY, "no memory to read the file");
    locale_t callers_locale = uselocale(c_locale);
    const skv_status status = parse_lines(lines, part, dataset, classes, scan);
    uselocale(callers_locale);
    freelocale(c_locale);
    return status == SKV_OK ? SKV_OK : lines_explain_failure(lines, status);
}

skv_status libsvm_read(const char *path, struct part part, struct dataset *dataset,
                       struct classes *classes, struct libsvm_scan *scan)
{
    *scan = (struct libsvm_scan){0};
    struct lines *lines = NULL;
    skv_status status = lines_open(path, part.count > 1, &lines);
    if (status == SKV_OK)
        status = parse_in_c_locale(lines, part, dataset, classes, scan);
    lines_close(lines);
    return libsvm_locate_failure(status, path, scan->line);
}
