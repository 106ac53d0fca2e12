/* Command-line options from a table, which also gives the text of --help. */
#ifndef EXAMPLES_COMMON_OPTIONS_H
#define EXAMPLES_COMMON_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#define EXIT_USAGE 2
#define MAX_OPTIONS 32

/* Set one of the four targets. What it holds beforehand is the default; a default outside the
 * range, or a null text, means "not given" and is left out of the help. */
struct option_spec {
    const char *name;       /* without the dashes; null ends a table */
    const char *value_name; /* for the help, such as "DIR"; null for a flag */
    const char *help;
    bool *flag;
    const char **text;
    int64_t *integer;
    double *number;
    double min, max;            /* of an integer or a number, inclusive */
    const char *const *choices; /* if not null, `integer` is an index; null ends the list */
    char letter;                /* of a short form, if it has one */
    bool is_operand; /* no option, but the next plain argument; the help shows its value_name */
};

/* Fills the targets. Exits after --help or --version, and with EXIT_USAGE after a mistake. */
void options_parse(const char *program, const char *summary, const struct option_spec *specs,
                   int argc, char **argv);

/* Prints the message and a pointer to --help, and exits with EXIT_USAGE. */
_Noreturn void usage_error(const char *program, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void print_version(void);

#endif
