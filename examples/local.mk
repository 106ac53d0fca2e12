noinst_PROGRAMS += examples/first
examples_first_SOURCES = examples/first.c
examples_first_LDADD = libstarkv.la

# What the larger examples and the starkv command share.
noinst_LTLIBRARIES += examples/common/libcommon.la
examples_common_libcommon_la_SOURCES = \
	examples/common/checksum.h \
	examples/common/job.c \
	examples/common/job.h \
	examples/common/node.h \
	examples/common/options.c \
	examples/common/options.h \
	examples/common/random.c \
	examples/common/random.h \
	examples/common/run_options.c \
	examples/common/run_options.h \
	examples/common/timing.c \
	examples/common/timing.h \
	examples/common/try.h

if HAVE_BLAS
# What the two dense examples share.
noinst_LTLIBRARIES += examples/dense/libdense.la
examples_dense_libdense_la_SOURCES = \
	examples/dense/course.c \
	examples/dense/course.h \
	examples/dense/fashion_mnist.c \
	examples/dense/fashion_mnist.h \
	examples/dense/idx.c \
	examples/dense/idx.h \
	examples/dense/layers.c \
	examples/dense/layers.h
examples_dense_libdense_la_LIBADD = examples/common/libcommon.la libstarkv.la $(BLAS_LIBS) \
	$(ZLIB_LIBS)

noinst_PROGRAMS += examples/branched examples/mlp
examples_branched_SOURCES = examples/branched.c examples/branched.h examples/branched_main.c
examples_branched_LDADD = examples/dense/libdense.la
examples_mlp_LDADD = examples/dense/libdense.la
endif

# What the two sparse examples share.
noinst_LTLIBRARIES += examples/sparse/libsparse.la
examples_sparse_libsparse_la_SOURCES = \
	examples/sparse/batch.c \
	examples/sparse/batch.h \
	examples/sparse/by_graph.c \
	examples/sparse/by_hand.c \
	examples/sparse/classes.c \
	examples/sparse/classes.h \
	examples/sparse/click_log.c \
	examples/sparse/click_log.h \
	examples/sparse/data.c \
	examples/sparse/data.h \
	examples/sparse/dataset.c \
	examples/sparse/dataset.h \
	examples/sparse/factorization_model.c \
	examples/sparse/libsvm.c \
	examples/sparse/libsvm.h \
	examples/sparse/linear_model.c \
	examples/sparse/lines.c \
	examples/sparse/lines.h \
	examples/sparse/metrics.c \
	examples/sparse/metrics.h \
	examples/sparse/model.h \
	examples/sparse/settings.c \
	examples/sparse/settings.h \
	examples/sparse/step.c \
	examples/sparse/step.h \
	examples/sparse/tables.c \
	examples/sparse/tables.h \
	examples/sparse/trainer.c \
	examples/sparse/trainer.h
examples_sparse_libsparse_la_LIBADD = examples/common/libcommon.la libstarkv.la $(ZLIB_LIBS)

noinst_PROGRAMS += examples/factorization_machine examples/linear
examples_factorization_machine_LDADD = examples/sparse/libsparse.la
examples_linear_LDADD = examples/sparse/libsparse.la

EXTRA_DIST += examples/pytorch/finetune_gpt2.py
