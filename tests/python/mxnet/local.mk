mxnet_tests = tests/python/mxnet/oracle.sh tests/python/mxnet/ranks.sh

TESTS += $(mxnet_tests)
EXTRA_DIST += $(mxnet_tests) \
	python/starkv/_mxnet_engine.py \
	python/starkv/mxnet.py \
	tests/python/mxnet/programs.py \
	tests/python/mxnet/test_differences.py \
	tests/python/mxnet/test_engine.py \
	tests/python/mxnet/test_gluon.py \
	tests/python/mxnet/test_oracle.py
