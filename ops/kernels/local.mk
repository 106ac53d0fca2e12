libcore_la_SOURCES += \
	ops/kernels/avx2.c \
	ops/kernels/avx2_float64.c \
	ops/kernels/convert.c \
	ops/kernels/dispatch.c \
	ops/kernels/element.h \
	ops/kernels/formulas.h \
	ops/kernels/kernels.h \
	ops/kernels/loops.h \
	ops/kernels/neon.c \
	ops/kernels/neon_float64.c \
	ops/kernels/pass.c \
	ops/kernels/reference.c \
	ops/kernels/reference_float64.c \
	ops/kernels/set.h
libcore_la_LIBADD += -lm
