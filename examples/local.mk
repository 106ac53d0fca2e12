noinst_PROGRAMS += examples/first
examples_first_SOURCES = examples/first.c
examples_first_LDADD = libstarkv.la

# What the larger examples and the starkv command share.
noinst_LTLIBRARIES += examples/common/libcommon.la
examples_common_libcommon_la_SOURCES = \
	examples/common/checksum.h \
	examples/common/job.c \
	examples/common/job.h \
	examples/common/options.c \
	examples/common/options.h \
	examples/common/random.c \
	examples/common/random.h \
	examples/common/timing.c \
	examples/common/timing.h \
	examples/common/try.h

if HAVE_BLAS
noinst_PROGRAMS += examples/mlp
examples_mlp_SOURCES = \
	examples/fashion_mnist.c \
	examples/fashion_mnist.h \
	examples/idx.c \
	examples/idx.h \
	examples/mlp.c
examples_mlp_LDADD = examples/common/libcommon.la libstarkv.la $(BLAS_LIBS) $(ZLIB_LIBS)
endif
