program_tests = \
	tests/programs/branched.sh \
	tests/programs/dense_gradients.sh \
	tests/programs/dense_resume.sh \
	tests/programs/first.sh \
	tests/programs/libsvm_locale.sh \
	tests/programs/mlp_accuracy.sh \
	tests/programs/mlp_bad_data.sh \
	tests/programs/mlp_failing_rank.sh \
	tests/programs/mlp_options.sh \
	tests/programs/mlp_ranks.sh \
	tests/programs/mlp_schedules.sh \
	tests/programs/readme.sh \
	tests/programs/sparse_accuracy.sh \
	tests/programs/sparse_data.sh \
	tests/programs/sparse_failing_rank.sh \
	tests/programs/sparse_ranks.sh \
	tests/programs/sparse_resume.sh \
	tests/programs/sparse_schedules.sh \
	tests/programs/starkv_command.sh \
	tests/programs/starkv_overlap.sh

TESTS += $(program_tests)
EXTRA_DIST += $(program_tests) tests/programs/common.sh tests/programs/mlp_common.sh \
	tests/programs/sparse_common.sh

if HAVE_CUNIT
check_PROGRAMS += tests/programs/test_libsvm tests/programs/test_sparse_models
TESTS += tests/programs/test_libsvm tests/programs/test_sparse_models
if HAVE_BLAS
check_PROGRAMS += tests/programs/test_branched
TESTS += tests/programs/test_branched
endif
endif
tests_programs_test_branched_SOURCES = tests/programs/test_branched.c examples/branched.c
tests_programs_test_branched_LDADD = examples/dense/libdense.la tests/libharness.la
tests_programs_test_libsvm_LDADD = examples/sparse/libsparse.la tests/libharness.la $(ZLIB_LIBS)
tests_programs_test_sparse_models_LDADD = examples/sparse/libsparse.la tests/libharness.la
