# The reader is a library so that tests can link it too.
noinst_LTLIBRARIES += tools/report/libreader.la
tools_report_libreader_la_SOURCES = \
	tools/report/containers.c \
	tools/report/containers.h \
	tools/report/draft.h \
	tools/report/draft_add.c \
	tools/report/draft_finish.c \
	tools/report/entries.c \
	tools/report/entries.h \
	tools/report/json_in.c \
	tools/report/json_in.h \
	tools/report/trace.c
tools_report_libreader_la_LIBADD = $(YAJL_LIBS) $(ZLIB_LIBS) -lm

tools_starkv_SOURCES += \
	tools/report/findings.h \
	tools/report/forecast.h \
	tools/report/output.h \
	tools/report/trace.h
