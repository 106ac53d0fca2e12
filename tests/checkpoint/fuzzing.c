#include "fuzzing.h"

#include <stdlib.h>
#include <zlib.h>

size_t next_record(struct blob file, size_t offset)
{
    uint64_t length;
    if (offset + HEAD_BYTES > file.length)
        return 0;
    memcpy(&length, file.data + offset + 8, sizeof length);
    return length > file.length - offset - HEAD_BYTES ? 0 : offset + HEAD_BYTES + length;
}

static uint32_t checksum(uint32_t earlier, const char *data, size_t length)
{
    return (uint32_t)crc32_z(earlier, (const Bytef *)data, length);
}

static void put_checksum(char *field, const char *data, size_t length)
{
    memcpy(field, &(uint32_t){checksum(0, data, length)}, sizeof(uint32_t));
}

void reseal(struct blob file)
{
    if (file.length < PREAMBLE_BYTES)
        return;
    put_checksum(file.data + 12, file.data, 12);
    uint64_t number = 0;
    uint32_t chain = 0;
    for (size_t at = PREAMBLE_BYTES, next; (next = next_record(file, at)); at = next, number++) {
        char *head = file.data + at;
        memcpy(head, &number, sizeof number);
        put_checksum(head + 20, head + HEAD_BYTES, next - at - HEAD_BYTES);
        memcpy(head + 24, &chain, sizeof chain);
        put_checksum(head + 28, head, 28);
        chain = checksum(chain, head, 24);
    }
}

static struct blob saved_from(skv_store *store, const char *path)
{
    OK(skv_save(store, path, NULL));
    return skv_store_rank(store) == 0 ? read_file(path) : (struct blob){0};
}

static void check_round_trip(skv_store *store, const char *path)
{
    struct blob first = saved_from(store, path);
    OK(skv_load(store, path, NULL));
    OK(skv_load(store, path, LOAD_OPTIONS(.flags = SKV_LOAD_WEIGHTS_ONLY)));
    OK(skv_load(store, path, NULL));
    struct blob second = saved_from(store, path);
    CHECK(are_same(first, second));
    free(first.data);
    free(second.data);
}

bool try_file(skv_runtime *runtime, const char *type, const char *path, struct blob file)
{
    skv_store *store = open_store(runtime, type, 0);
    if (skv_store_rank(store) == 0)
        write_file(path, file);
    skv_status status = skv_load(store, path, NULL);
    if (status == SKV_OK) {
        check_round_trip(store, path);
    } else {
        CHECK(status == SKV_ERR_INVALID || status == SKV_ERR_UNSUPPORTED ||
              status == SKV_ERR_MISMATCH);
        ERROR_MENTIONS("skv_load: ");
        EQUAL(count_keys(store), 0);
    }
    OK(skv_store_destroy(store));
    return status == SKV_OK;
}
