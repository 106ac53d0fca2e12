/* The examples' LIBSVM reader: what it makes of each form of file, and what it says of the rest. */
#include "examples/sparse/libsvm.h"
#include "examples/sparse/lines.h"
#include "tests/fixtures.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* Two arguments: a literal, which may hold NUL, and its length. */
#define BYTES(literal) literal, sizeof(literal) - 1

static const char path[] = "input";
static const struct part whole = {0, 1};

static void write_file(const char *bytes, size_t count)
{
    CHECK(chdir(job_folder()) == 0);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0);
}

/* Mode "a" adds a member, and "0" stores the text as it is. */
static void write_gzip(const char *mode, const char *bytes, size_t count)
{
    CHECK(chdir(job_folder()) == 0);
    gzFile file = gzopen(path, mode);
    CHECK(file && gzfwrite(bytes, 1, count, file) == count && gzclose(file) == Z_OK);
}

static long file_bytes(void)
{
    struct stat about;
    CHECK(stat(path, &about) == 0);
    return about.st_size;
}

static void set_byte(long offset, int byte)
{
    FILE *file = fopen(path, "r+b");
    CHECK(file && fseek(file, offset, SEEK_SET) == 0);
    CHECK(fputc(byte, file) == byte && fclose(file) == 0);
}

static struct dataset read_part(struct part part)
{
    struct dataset dataset = {0};
    OK(libsvm_read(path, part, &dataset, &(struct classes){0}, &(struct libsvm_scan){0}));
    return dataset;
}

/* In `expected`, each example ends with a semicolon. */
static void reads_as(const char *expected)
{
    struct dataset dataset = read_part(whole);
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    CHECK(stream);
    for (size_t e = 0; e < dataset.count; e++) {
        const struct example *example = &dataset.examples[e];
        fprintf(stream, "%" PRId32, example->label);
        for (size_t i = example->first; i < example->first + example->count; i++)
            fprintf(stream, " %" PRId64 ":%g", dataset.features[i].id, dataset.features[i].value);
        fputc(';', stream);
    }
    fclose(stream);
    if (strcmp(text, expected) != 0)
        FAIL("read '%s', not '%s'", text, expected);
    free(text);
    dataset_free(&dataset);
}

static void refuses(const char *file, const char *message)
{
    struct dataset dataset = {0};
    CHECK(libsvm_read(file, whole, &dataset, &(struct classes){0}, &(struct libsvm_scan){0}) !=
          SKV_OK);
    ERROR_MENTIONS(message);
    dataset_free(&dataset);
}

struct sample {
    const char *bytes;
    size_t count;
    const char *expected;
};

static void for_plain_and_gzip(const struct sample *samples, size_t count,
                               void (*check)(const char *expected))
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        set_context("sample %td, plain", sample - samples);
        write_file(sample->bytes, sample->count);
        check(sample->expected);
        set_context("sample %td, gzip", sample - samples);
        write_gzip("w", sample->bytes, sample->count);
        check(sample->expected);
    }
}

static void files_are_read_as_people_have_them(void)
{
    static const struct sample samples[] = {
        {BYTES("1 0:0.5 2:1 # note\n"), "1 0:0.5 2:1;"},
        {BYTES("-1 1:1\n+1 2:1\n"), "-1 1:1;1 2:1;"},
        {BYTES("1.0 1:1\n0.000 1:1\n-0 1:1\n1e0 1:1\n"), "1 1:1;0 1:1;0 1:1;1 1:1;"},
        {BYTES("2 1:1\n4 1:1\n"), "2 1:1;4 1:1;"},
        {BYTES("1 9:1 3:2 05:3 +4:4\n"), "1 3:2 4:4 5:3 9:1;"},
        {BYTES("1 3:1 2:5 3:2\n1 3:1 3:-1 4:0\n"), "1 2:5 3:3;1;"},
        {BYTES("1 qid:7 1:1\n"), "1 1:1;"},
        {BYTES("# a, b\n\n \t\n1 1:1#2:2\n  # 0 1:1\n\n"), "1 1:1;"},
        {BYTES("\t1\t1:1  \t2:2 \n"), "1 1:1 2:2;"},
        {BYTES("1 1:1\r\n\r\n0 2:1\r\n"), "1 1:1;0 2:1;"},
        {BYTES("1 1:1 # note\r0 2:1\r"), "1 1:1;0 2:1;"},
        {BYTES("\357\273\2771 1:1\n\357\273\2770 2:1\n"), "1 1:1;0 2:1;"},
        {BYTES("1 1:1e-3 2:-2.5E+2 3:.5 4:5. 5:+1 6:1e-999\n"), "1 1:0.001 2:-250 3:0.5 4:5 5:1;"},
        {BYTES("1 1:3.4028235e38\n"), "1 1:3.40282e+38;"},
        {BYTES("1 1:1\n0 2:25"), "1 1:1;0 2:25;"},
        {BYTES("1\n0 2:1\n0"), "1;0 2:1;0;"},
        {BYTES("1 4294967296:1 9007199254740991:2\n"), "1 4294967296:1 9007199254740991:2;"},
        {BYTES(""), ""},
    };
    for_plain_and_gzip(samples, COUNT(samples), reads_as);
}

static void input_is_refused(const char *message)
{
    refuses(path, message);
}

static void anything_else_is_refused_with_file_line_and_cause(void)
{
    static const struct sample samples[] = {
        {BYTES("1,2,3\n"), "input:1: label '1,2,3' looks like CSV"},
        {BYTES("1;2;3\n"), "input:1: label '1;2;3' looks like CSV"},
        {BYTES("1\t2\t3\n"), "input:1: feature '2' is not index:value"},
        {BYTES("1 2:\n"), "input:1: feature '2:' has no value"},
        {BYTES("# a\r\n\r\n1 1:1\r\n1 :2\r\n"), "input:4: feature ':2' has no index"},
        {BYTES("1:1 2:1\n"), "input:1: the line starts with '1:1' and has no label"},
        {BYTES("yes 1:1\n"), "input:1: label 'yes' is not a number"},
        {BYTES("0.5 1:1\n"), "input:1: label '0.5' is not a class"},
        {BYTES("1e20 1:1\n"), "input:1: label '1e20' is not a class"},
        {BYTES("nan 1:1\n"), "input:1: label 'nan' is not finite"},
        {BYTES("0\n1\n0\n-1\n"), "input:4: label -1 is a third class, after 0 and 1"},
        {BYTES("1 1:NaN\n"), "input:1: value 'NaN' is not finite"},
        {BYTES("1 1:-inf\n"), "input:1: value '-inf' is not finite"},
        {BYTES("1 1:1e39\n"), "input:1: value '1e39' overflows float32"},
        {BYTES("1 1:1e999\n"), "input:1: value '1e999' overflows float32"},
        {BYTES("1 7:3e38 7:3e38\n"), "input:1: the values of the repeated index 7 overflow"},
        {BYTES("1 1:0,5\n"), "input:1: value '0,5' has a comma"},
        {BYTES("1 1:0x10\n"), "input:1: value '0x10' is not a number"},
        {BYTES("1 1:1e\n"), "input:1: value '1e' is not a number"},
        {BYTES("1 1:2:3\n"), "input:1: value '2:3' is not a number"},
        {BYTES("1 1:1\302\2402:1\n"), "input:1: value '1\\xc2\\xa02:1' is not a number"},
        {BYTES("1 -3:1\n"), "input:1: index '-3' is negative"},
        {BYTES("1 1.5:1\n"), "input:1: index '1.5' is not a whole number"},
        {BYTES("1 age:1\n"), "input:1: index 'age' is not a whole number"},
        {BYTES("1 18446744073709551616:1\n"), "index '18446744073709551616' is above 2^64 - 1"},
        {BYTES("1 qid:x 1:1\n"), "input:1: qid 'x' is not a whole number"},
        {BYTES("1 1:1\n0 1:1\0 2:1\n"), "input:2: a NUL byte"},
        {BYTES("1\0 \0"), "input:1: a NUL byte: the file is binary or UTF-16"},
        {BYTES("\377\3761\0"), "input: the text is UTF-16"},
        {BYTES("\376\377\0001"), "input: the text is UTF-16"},
        {BYTES("BZh91AY"), "input: compressed with bzip2"},
        {BYTES("\3757zXZ\0"), "input: compressed with xz"},
    };
    for_plain_and_gzip(samples, COUNT(samples), input_is_refused);
    refuses(".", ".: a directory");
    refuses("missing", "missing: cannot open: No such file");
}

static void huge_indices_are_hashed_apart(void)
{
    /* The first three have the same low 53 bits. */
    write_file(BYTES("1 0:1 9007199254740992:1 9223372036854775808:1 18446744073709551615:1\n"
                     "0 18446744073709551615:1 9223372036854775808:1 9007199254740992:1 0:1\n"));
    struct dataset dataset = read_part(whole);
    CHECK(dataset.folded && dataset.id_end <= FEATURE_LIMIT);
    EQUAL(dataset.feature_count, 8);
    for (int i = 0; i < 4; i++)
        EQUAL(dataset.features[i].id, dataset.features[4 + i].id);
    EQUAL(dataset.id_end, dataset.features[3].id + 1);
    dataset_free(&dataset);
}

static void damaged_gzip_is_refused(void)
{
    write_gzip("w0", BYTES("1 1:1\n"));
    const long first_member = file_bytes();
    write_gzip("a", BYTES("0 2:1\n"));
    const long both_members = file_bytes();
    reads_as("1 1:1;0 2:1;");
    set_byte(both_members + 100, 0);
    reads_as("1 1:1;0 2:1;");

    set_byte(first_member, 'x');
    refuses(path, "the gzip stream is corrupt");
    set_byte(first_member, 0x1f);
    for (long bytes = both_members - 1; bytes >= 2; bytes--) {
        set_context("%ld bytes", bytes);
        CHECK(truncate(path, bytes) == 0);
        if (bytes != first_member)
            refuses(path, "truncated: the gzip stream ends early");
    }
}

static void damage_is_blamed_for_the_nonsense_that_it_causes(void)
{
    const size_t bytes = 300000;
    char *text = allocate(bytes);
    for (size_t i = 0; i < bytes; i++)
        text[i] = "1 1:1\n"[i % 6];
    write_gzip("w0", text, bytes);
    free(text);
    set_byte(100, 'x');
    refuses(path, "the gzip stream is corrupt");
}

static void a_line_may_reach_the_limit_but_not_pass_it(void)
{
    char *text = allocate(MAX_LINE_BYTES + 1);
    memset(text, ' ', MAX_LINE_BYTES + 1);
    text[0] = text[MAX_LINE_BYTES - 3] = text[MAX_LINE_BYTES - 1] = '1';
    text[MAX_LINE_BYTES - 2] = ':';
    write_file(text, MAX_LINE_BYTES);
    reads_as("1 1:1;");
    write_file(text, MAX_LINE_BYTES + 1);
    refuses(path, "input:1: the line is longer than the limit of 16 MiB");
    free(text);
}

static void parts_are_even_alike_and_complete(void)
{
    enum {
        EXAMPLES = 1001
    };
    static char text[EXAMPLES * 16];
    size_t length = 0;
    for (int e = 0; e < EXAMPLES; e++)
        length += (size_t)snprintf(text + length, 16, "%d %d:1\n\n", e % 2, e);
    write_gzip("w", text, length);
    for (int parts = 2; parts <= 4; parts++) {
        int times_read[EXAMPLES] = {0};
        for (int index = 0; index < parts; index++) {
            struct dataset dataset = read_part((struct part){index, parts});
            CHECK(dataset.count - (size_t)(EXAMPLES / parts) <= 1);
            size_t positives = 0;
            for (size_t e = 0; e < dataset.count; e++) {
                times_read[dataset.features[e].id]++;
                positives += (size_t)dataset.examples[e].label;
            }
            CHECK(3 * positives > dataset.count && 3 * positives < 2 * dataset.count);
            dataset_free(&dataset);
        }
        for (int e = 0; e < EXAMPLES; e++)
            EQUAL(times_read[e], 1);
    }
}

/* libsvm_locale.sh runs this in such a locale. */
static void a_decimal_comma_in_the_locale_changes_nothing(void)
{
    if (!setlocale(LC_ALL, "") || strcmp(localeconv()->decimal_point, ",") != 0)
        skip_test("the locale has no decimal comma");
    write_file(BYTES("1.0 1:0.5\n"));
    reads_as("1 1:0,5;");
    write_file(BYTES("1 1:0,5\n"));
    refuses(path, "has a comma");
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(files_are_read_as_people_have_them, ALONE),
        TEST(anything_else_is_refused_with_file_line_and_cause, ALONE),
        TEST(huge_indices_are_hashed_apart, ALONE),
        TEST(damaged_gzip_is_refused, ALONE),
        TEST(damage_is_blamed_for_the_nonsense_that_it_causes, ALONE),
        TEST(a_line_may_reach_the_limit_but_not_pass_it, ALONE),
        TEST(parts_are_even_alike_and_complete, ALONE),
        TEST(a_decimal_comma_in_the_locale_changes_nothing, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
