#include "ops/name.h"

#include "runtime/error.h"
#include "runtime/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define SHOWN_BYTES 256

skv_status skv__name_check(const char *call, skv_key name)
{
    if (name.name && !*name.name)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: a key's name is empty or null", call);
    if (name.name && strnlen(name.name, SKV_MAX_KEY_LENGTH + 1) > SKV_MAX_KEY_LENGTH)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the name of %s is longer than %d bytes", call,
                         skv__key_text(name).text, SKV_MAX_KEY_LENGTH);
    return SKV_OK;
}

int skv__name_compare(const void *a, const void *b)
{
    const skv_key *left = a;
    const skv_key *right = b;
    if (left->name && right->name)
        return strcmp(left->name, right->name);
    if (left->name || right->name)
        return left->name ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

uint64_t skv__name_hash(skv_key name)
{
    uint64_t hash = name.name ? 0 : (uint64_t)name.number;
    for (const char *next = name.name; next && *next; next++)
        hash = skv__mix(hash + (unsigned char)*next);
    return skv__mix(hash);
}

size_t skv__name_bytes(skv_key name)
{
    return name.name ? strlen(name.name) + 1 : 0;
}

skv_key skv__name_copy(skv_key name, char *room)
{
    return name.name ? skv_key_str(memcpy(room, name.name, skv__name_bytes(name))) : name;
}

struct skv__key_text skv__key_text(skv_key name)
{
    struct skv__key_text result;
    if (name.name)
        snprintf(result.text, sizeof result.text, "key \"%.*s%s\"", SHOWN_BYTES, name.name,
                 strnlen(name.name, SHOWN_BYTES + 1) > SHOWN_BYTES ? "..." : "");
    else
        snprintf(result.text, sizeof result.text, "key %" PRId64, name.number);
    return result;
}
