/* Text in the SVG. */
#ifndef TOOLS_REPORT_SVG_TEXT_H
#define TOOLS_REPORT_SVG_TEXT_H

#include "tools/report/phrase.h"

#include <stdio.h>

/* About how wide a text is at a font size. The viewer's font is not known. */
double svg_text_width(const char *text, double size);

/* Writes valid UTF-8 as XML content, cut with an ellipsis to about `width` at a font size. */
void svg_write_text(FILE *stream, const char *text, double size, double width);

/* A whole <text> element. */
void svg_write_label(FILE *stream, const char *style, double x, double y, const char *text,
                     double size, double width);

/* With a unit and three digits, such as "331 ms"; "unknown" if not finite. */
struct phrase svg_duration(double microseconds);

#endif
