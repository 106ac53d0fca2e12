bin_PROGRAMS += tools/starkv
tools_starkv_SOURCES = \
	tools/bench_idle.c \
	tools/commands.h \
	tools/info.c \
	tools/record.c \
	tools/record.h \
	tools/starkv.c
tools_starkv_LDADD = examples/common/libcommon.la libstarkv.la

if HAVE_BLAS
tools_starkv_SOURCES += \
	tools/bench_overlap.c \
	tools/linear_stack.c \
	tools/linear_stack.h \
	tools/link_rate.c \
	tools/link_rate.h \
	tools/statistics.c \
	tools/statistics.h
tools_starkv_LDADD += $(BLAS_LIBS) $(ZLIB_LIBS)
endif
