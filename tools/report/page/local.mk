tools_starkv_SOURCES += \
	tools/report/page.c \
	tools/report/page_assets.h \
	tools/report/page_pack.c \
	tools/report/page_pack.h \
	tools/report/svg.c \
	tools/report/svg_legend.c \
	tools/report/svg_legend.h \
	tools/report/svg_row.c \
	tools/report/svg_row.h \
	tools/report/svg_text.c \
	tools/report/svg_text.h \
	tools/report/timeline.c \
	tools/report/timeline.h
nodist_tools_starkv_SOURCES = tools/report/page_assets.c

page_markup = tools/report/page/page.html
page_style = \
	tools/report/page/palette.css \
	tools/report/page/widgets.css \
	tools/report/page/timeline.css \
	tools/report/page/page.css
svg_style = tools/report/page/palette.css tools/report/page/svg.css
# They become one module, so main.js is last.
page_script = \
	tools/report/page/format.js \
	tools/report/page/widgets.js \
	tools/report/page/unpack.js \
	tools/report/page/run.js \
	tools/report/page/answer.js \
	tools/report/page/causes.js \
	tools/report/page/what_if.js \
	tools/report/page/canvas.js \
	tools/report/page/rows.js \
	tools/report/page/draw_rows.js \
	tools/report/page/draw_marks.js \
	tools/report/page/details.js \
	tools/report/page/view.js \
	tools/report/page/overview.js \
	tools/report/page/pane.js \
	tools/report/page/search.js \
	tools/report/page/controls.js \
	tools/report/page/main.js
page_files = tools/report/page/embed $(page_markup) $(page_style) $(page_script) $(svg_style)
EXTRA_DIST += $(page_files)

embed = $(SHELL) $(srcdir)/tools/report/page/embed $(srcdir)
CLEANFILES += tools/report/page_assets.c
tools/report/page_assets.c: $(page_files) Makefile
	$(AM_V_GEN)$(MKDIR_P) tools/report && { \
		$(embed) page_markup $(page_markup) && \
		$(embed) page_style $(page_style) && \
		$(embed) page_script $(page_script) && \
		$(embed) svg_style $(svg_style); } >$@.tmp && mv $@.tmp $@
