TESTS += tests/python/torch/alone.sh tests/python/torch/two_ranks.sh
EXTRA_DIST += \
	tests/python/torch/alone.sh \
	tests/python/torch/conftest.py \
	tests/python/torch/job.py \
	tests/python/torch/models.py \
	tests/python/torch/test_alone.py \
	tests/python/torch/test_clipping.py \
	tests/python/torch/test_errors.py \
	tests/python/torch/test_loops.py \
	tests/python/torch/test_manual.py \
	tests/python/torch/test_models.py \
	tests/python/torch/test_optimizers.py \
	tests/python/torch/test_programs.py \
	tests/python/torch/test_races.py \
	tests/python/torch/test_schedule.py \
	tests/python/torch/test_state.py \
	tests/python/torch/trainers.py \
	tests/python/torch/two_ranks.sh
