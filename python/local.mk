# The core of the Python package. pip builds and installs it; see pyproject.toml.
EXTRA_DIST += \
	python/starkv/__init__.py \
	python/starkv/_arguments.py \
	python/starkv/_custom.py \
	python/starkv/_dlpack.py \
	python/starkv/_errors.py \
	python/starkv/_exit.py \
	python/starkv/_files.py \
	python/starkv/_handle.py \
	python/starkv/_library.py \
	python/starkv/_meetings.py \
	python/starkv/_memory.py \
	python/starkv/_operations.py \
	python/starkv/_optimizers.py \
	python/starkv/_regions.py \
	python/starkv/_rules.py \
	python/starkv/_runtime.py \
	python/starkv/_sparse.py \
	python/starkv/_store.py \
	python/starkv/_structs.py \
	python/starkv/_tensor.py \
	python/starkv/_updaters.py \
	python/starkv/py.typed \
	python/starkv/trace.py
