# What the tests of the Python package share. Each folder here has a local.mk of its own.
TESTS += tests/python/runner.sh
EXTRA_DIST += pyproject.toml python/build_hook.py tests/python/common.sh \
	tests/python/exit_on_failure.py tests/python/runner.sh

clean-local: clean-python-cache
.PHONY: clean-python-cache
clean-python-cache:
	rm -rf tests/python/__pycache__
