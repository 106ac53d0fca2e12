# The test double of the CUDA runtime and NCCL. control.h says how to run a program on it.

EXTRA_DIST += \
	tests/double/.clang-tidy \
	tests/double/run.sh \
	tests/double/teeth.sh \
	tests/double/twins.cu

if HAVE_CUDA
check_LTLIBRARIES += tests/double/libdouble.la
check_PROGRAMS += tests/double/scenes
check_SCRIPTS += tests/double/run
TESTS += tests/double/teeth.sh
endif

tests_double_scenes_SOURCES = tests/double/scenes.c tests/double/scenes.h
tests_double_scenes_LDADD = libcore.la

tests_double_libdouble_la_SOURCES = \
	tests/double/control.c \
	tests/double/control.h \
	tests/double/copy.c \
	tests/double/device.c \
	tests/double/double.h \
	tests/double/error.c \
	tests/double/launch.c \
	tests/double/memory.c \
	tests/double/process.c \
	tests/double/queue.c \
	tests/double/stream.c \
	tests/double/twin.h
if HAVE_NCCL
tests_double_scenes_SOURCES += tests/double/nccl_scenes.c
tests_double_libdouble_la_SOURCES += \
	tests/double/communicator.h \
	tests/double/nccl_collective.c \
	tests/double/nccl_communicator.c
endif
tests_double_libdouble_la_LIBADD = tests/double/twins.lo -lstdc++ -lm
# Without -rpath, libtool would make no shared library. The double's thread never ends.
tests_double_libdouble_la_LDFLAGS = -module -avoid-version -shared -rpath /nowhere \
	-Wl,--version-script=tests/double/exports.map -Wl,-z,nodelete -Wl,-Bsymbolic
EXTRA_tests_double_libdouble_la_DEPENDENCIES = tests/double/exports.map

tests/double/twins.lo: tests/double/twins.cu
	$(AM_V_CC)$(LIBTOOL) $(AM_V_lt) --tag=CC --mode=compile \
		$(CC) -shared $(DEFS) $(AM_CPPFLAGS) \
		$(CPPFLAGS) -x c++ -std=c++17 -Wall -Wextra $(filter-out -std=%,$(CFLAGS)) \
		-fno-strict-aliasing -fsanitize=alignment -fno-sanitize-recover=alignment \
		-MD -MP -MT $@ -MF tests/double/twins.d -c -o $@ $(srcdir)/tests/double/twins.cu
-include $(wildcard tests/double/twins.d)

# The real library's name, which is also the version of its symbols.
cudart_name = libcudart.so.$$($(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p')

tests/double/exports.map: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
		echo "$(cudart_name) { global: cuda*; __cuda*; cuCtx*; nccl*; local: *; };" >$@

# The dynamic linker loads the one library once, whatever the name.
tests/double/run: tests/double/run.sh tests/double/libdouble.la
	$(AM_V_GEN)$(MKDIR_P) $(@D)/lib && \
		for name in $(cudart_name) libcuda.so.1 libnccl.so.2; do \
			ln -sf ../.libs/libdouble.so $(@D)/lib/$$name || exit; \
		done && cp $(srcdir)/tests/double/run.sh $@

CLEANFILES += tests/double/exports.map tests/double/lib/* tests/double/run tests/double/twins.d
