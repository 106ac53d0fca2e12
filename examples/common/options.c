#include "examples/common/options.h"

#include <starkv.h>

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HELP_COLUMN = 24
};

/* What getopt_long() returns; above every character. */
enum {
    CODE_HELP = 256,
    CODE_VERSION,
    CODE_FIRST_SPEC
};

void usage_error(const char *program, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s: ", program);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry '%s --help'.\n", program);
    va_end(arguments);
    exit(EXIT_USAGE);
}

void print_version(void)
{
    printf("StarKV %s\n", skv_version());
}

static bool in_range(const struct option_spec *spec, double value)
{
    return value >= spec->min && value <= spec->max;
}

struct choice_list {
    char text[128];
};

static struct choice_list list_choices(const struct option_spec *spec)
{
    struct choice_list list = {""};
    for (size_t i = 0; spec->choices[i]; i++) {
        const size_t length = strlen(list.text);
        snprintf(list.text + length, sizeof list.text - length, "%s%s", i > 0 ? "|" : "",
                 spec->choices[i]);
    }
    return list;
}

static void print_option(const struct option_spec *spec)
{
    int used = printf("  ");
    if (spec->letter)
        used += printf("-%c, ", spec->letter);
    if (!spec->is_operand)
        used += printf("--%s ", spec->name);
    used += printf("%s", spec->value_name ? spec->value_name : "");
    printf("%*s%s", used < HELP_COLUMN ? HELP_COLUMN - used : 1, "", spec->help);
    if (spec->text && *spec->text)
        printf(" (default: %s)", *spec->text);
    if (spec->choices)
        printf(": %s (default: %s)", list_choices(spec).text, spec->choices[*spec->integer]);
    else if (spec->integer && in_range(spec, (double)*spec->integer))
        printf(" (default: %" PRId64 ")", *spec->integer);
    if (spec->number && in_range(spec, *spec->number))
        printf(" (default: %g)", *spec->number);
    putchar('\n');
}

static void print_help(const char *program, const char *summary, const struct option_spec *specs)
{
    printf("Usage: %s [OPTION]...", program);
    for (const struct option_spec *spec = specs; spec->name; spec++)
        if (spec->is_operand)
            printf(" %s", spec->value_name);
    printf("\n%s\n\n", summary);
    for (const struct option_spec *spec = specs; spec->name; spec++)
        print_option(spec);
    print_option(&(struct option_spec){.name = "help", .help = "show this text"});
    print_option(&(struct option_spec){.name = "version", .help = "show the version"});
}

static int64_t find_choice(const char *program, const struct option_spec *spec, const char *text)
{
    for (int64_t i = 0; spec->choices[i]; i++)
        if (strcmp(spec->choices[i], text) == 0)
            return i;
    usage_error(program, "--%s takes %s, not '%s'", spec->name, list_choices(spec).text, text);
}

static void assign(const char *program, const struct option_spec *spec, const char *text)
{
    if (spec->flag) {
        *spec->flag = true;
        return;
    }
    if (*text == '\0' && spec->is_operand)
        usage_error(program, "the name of the %s is empty", spec->name);
    if (*text == '\0')
        usage_error(program, "--%s needs a value", spec->name);
    if (spec->text) {
        *spec->text = text;
        return;
    }
    if (spec->choices) {
        *spec->integer = find_choice(program, spec, text);
        return;
    }
    char *end = NULL;
    errno = 0;
    if (spec->integer)
        *spec->integer = strtoll(text, &end, 10);
    else
        *spec->number = strtod(text, &end);
    double value = spec->integer ? (double)*spec->integer : *spec->number;
    if (*end != '\0' || errno != 0 || !in_range(spec, value))
        usage_error(program, "--%s takes %s from %.15g to %.15g, not '%s'", spec->name,
                    spec->integer ? "an integer" : "a number", spec->min, spec->max, text);
}

static _Noreturn void refuse_option(const char *program, int code, const char *argument)
{
    if (code == ':')
        usage_error(program, "%s needs a value", argument);
    if (optopt >= CODE_HELP)
        usage_error(program, "'%s': that option takes no value", argument);
    if (optopt != 0)
        usage_error(program, "unknown option '-%c'", optopt);
    usage_error(program, "unknown option '%s'", argument);
}

void options_parse(const char *program, const char *summary, const struct option_spec *specs,
                   int argc, char **argv)
{
    struct option table[MAX_OPTIONS + 3] = {{"help", no_argument, NULL, CODE_HELP},
                                            {"version", no_argument, NULL, CODE_VERSION}};
    char letters[2 * MAX_OPTIONS + 3] = ":h";
    int count = 0;
    for (struct option *row = table + 2; specs[count].name; count++) {
        assert(count < MAX_OPTIONS);
        const struct option_spec *spec = &specs[count];
        if (!spec->is_operand)
            *row++ = (struct option){spec->name, spec->flag ? no_argument : required_argument, NULL,
                                     CODE_FIRST_SPEC + count};
        if (spec->letter)
            sprintf(letters + strlen(letters), "%c%s", spec->letter, spec->flag ? "" : ":");
    }

    /* Values are assigned last, so that --help shows the defaults wherever it stands. */
    const char *given[MAX_OPTIONS] = {0};
    for (int code; (code = getopt_long(argc, argv, letters, table, NULL)) != -1;) {
        if (code == CODE_HELP || code == 'h') {
            print_help(program, summary, specs);
            exit(EXIT_SUCCESS);
        }
        if (code == CODE_VERSION) {
            print_version();
            exit(EXIT_SUCCESS);
        }
        for (int i = 0; i < count; i++)
            if (code == specs[i].letter)
                code = CODE_FIRST_SPEC + i;
        if (code < CODE_FIRST_SPEC)
            refuse_option(program, code, argv[optind - 1]);
        given[code - CODE_FIRST_SPEC] = optarg ? optarg : "";
    }
    for (int i = 0; i < count && optind < argc; i++)
        if (specs[i].is_operand)
            given[i] = argv[optind++];
    if (optind < argc)
        usage_error(program, "unexpected argument '%s'", argv[optind]);
    for (int i = 0; i < count; i++)
        if (given[i])
            assign(program, &specs[i], given[i]);
}
