#include "files.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void append_to(struct blob *blob, const void *data, size_t length)
{
    char *grown = realloc(blob->data, blob->length + length + 1);
    CHECK(grown);
    if (length > 0)
        memcpy(grown + blob->length, data, length);
    *blob = (struct blob){grown, blob->length + length};
}

bool are_same(struct blob left, struct blob right)
{
    return left.length == right.length &&
           (left.length == 0 || memcmp(left.data, right.data, left.length) == 0);
}

struct path path_in_job(const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", job_folder(), name);
    return path;
}

struct blob read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        FAIL("%s cannot be opened", path);
    struct blob blob = {0};
    char block[1 << 16];
    for (size_t length; (length = fread(block, 1, sizeof block, file)) > 0;)
        append_to(&blob, block, length);
    fclose(file);
    return blob;
}

/* As a new file, since some file systems flush one that has been cut short. */
void write_file(const char *path, struct blob blob)
{
    unlink(path);
    FILE *file = fopen(path, "wb");
    CHECK(file);
    CHECK(blob.length == 0 || fwrite(blob.data, 1, blob.length, file) == blob.length);
    CHECK(fclose(file) == 0);
}

bool file_holds(const char *path, struct blob blob)
{
    struct blob contents = read_file(path);
    bool holds = are_same(contents, blob);
    free(contents.data);
    return holds;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}
