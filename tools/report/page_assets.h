/* The files of page/, as strings. page/embed defines them at build time. */
#ifndef TOOLS_REPORT_PAGE_ASSETS_H
#define TOOLS_REPORT_PAGE_ASSETS_H

extern const char *const page_markup;
extern const char *const page_style;
extern const char *const page_script;
extern const char *const svg_style;

#endif
