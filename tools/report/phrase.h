/* Numbers as people read them. page/format.js does the same for the page. */
#ifndef TOOLS_REPORT_PHRASE_H
#define TOOLS_REPORT_PHRASE_H

/* Returned by value, so that `.text` lasts for the call that it is an argument of. */
struct phrase {
    char text[48];
};

/* `format` takes one double. Gives "-" for what is not finite. */
struct phrase number_phrase(const char *format, double value);

/* Such as "12.3 ms", from microseconds, and "98.1 Mbit/s". */
struct phrase time_phrase(double time);
struct phrase rate_phrase(double mbit);

#endif
