#ifndef SKV_RUNTIME_UTF8_H
#define SKV_RUNTIME_UTF8_H

#include <stddef.h>

/* The bytes in the string's first character, or 0 if it is not valid UTF-8. The C library's own
 * answer depends on the caller's locale. */
static inline size_t skv__utf8_length(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    unsigned long code = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    static const unsigned long least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff) ? 0
                                                                                         : length;
}

#endif
