#include "tools/report/phrase.h"

#include <math.h>
#include <stdio.h>

struct phrase number_phrase(const char *format, double value)
{
    struct phrase phrase = {"-"};
    if (isfinite(value))
        snprintf(phrase.text, sizeof phrase.text, format, value);
    return phrase;
}

struct phrase time_phrase(double time)
{
    const double ms = time / 1000;
    const int decimals = ms < 0.0005 ? 0 : (ms < 100) + (ms < 10) + (ms < 0.1);
    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%.*f ms", decimals, ms);
    return phrase;
}

struct phrase rate_phrase(double mbit)
{
    if (mbit < 999.5)
        return number_phrase("%.3g Mbit/s", mbit);
    return mbit < 999500 ? number_phrase("%.3g Gbit/s", mbit / 1e3)
                         : number_phrase("%.3g Tbit/s", mbit / 1e6);
}
