TESTS += tests/python/package/wheel.sh
EXTRA_DIST += tests/python/package/installed.py tests/python/package/wheel.sh
