libcore_la_SOURCES += \
	ops/kernels/avx2.c \
	ops/kernels/avx2_float64.c \
	ops/kernels/codes.c \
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
	ops/kernels/set.h \
	ops/kernels/settings.c \
	ops/kernels/settings.h \
	ops/kernels/squares.c
libcore_la_LIBADD += -lm

# In the order in which they make up the OpenCL program.
opencl_program = \
	ops/kernels/device/opencl_prelude.cl \
	ops/kernels/element.h \
	ops/kernels/settings.h \
	ops/kernels/formulas.h \
	ops/kernels/device/call.h \
	ops/kernels/device/groups.h \
	ops/kernels/device/items.h \
	ops/kernels/device/gradients.h \
	ops/kernels/device/opencl_kernels.cl
EXTRA_DIST += $(opencl_program)

libcore_la_SOURCES += \
	ops/kernels/device/plan.c \
	ops/kernels/device/plan.h \
	ops/kernels/device_kernels.h

if HAVE_CUDA
libcore_la_SOURCES += \
	ops/kernels/device/cuda.cu \
	ops/kernels/device/cuda.h \
	ops/kernels/device/cuda_sort.cu
endif

if HAVE_OPENCL
libcore_la_SOURCES += ops/kernels/device/opencl.c
endif

CLEANFILES += ops/kernels/device/opencl_source.inc
BUILT_SOURCES += ops/kernels/device/opencl_source.inc
# BUILT_SOURCES does not serve a target that is asked for by name.
$(libcore_la_OBJECTS): | ops/kernels/device/opencl_source.inc
ops/kernels/device/opencl_source.inc: $(opencl_program)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && (cd $(top_srcdir) && \
		sed '/^#include/d; s/[\\"]/\\&/g; s/.*/"&\\n",/' $(opencl_program)) >$@.tmp && mv $@.tmp $@
