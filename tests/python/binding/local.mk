# Tests of the core of the Python package.
TESTS += tests/python/binding/alone.sh tests/python/binding/two_ranks.sh
if HAVE_CUDA
TESTS += tests/python/binding/on_double.sh
endif
EXTRA_DIST += \
	tests/python/binding/alone.sh \
	tests/python/binding/conftest.py \
	tests/python/binding/helpers.py \
	tests/python/binding/on_double.sh \
	tests/python/binding/test_arrays.py \
	tests/python/binding/test_cuda.py \
	tests/python/binding/test_custom.py \
	tests/python/binding/test_exit.py \
	tests/python/binding/test_files.py \
	tests/python/binding/test_headers.py \
	tests/python/binding/test_operations.py \
	tests/python/binding/test_rules.py \
	tests/python/binding/test_sparse.py \
	tests/python/binding/test_waits.py \
	tests/python/binding/two_ranks.sh
