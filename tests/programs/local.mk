program_tests = \
	tests/programs/first.sh \
	tests/programs/mlp_accuracy.sh \
	tests/programs/mlp_bad_data.sh \
	tests/programs/mlp_failing_rank.sh \
	tests/programs/mlp_options.sh \
	tests/programs/mlp_ranks.sh \
	tests/programs/mlp_schedules.sh \
	tests/programs/readme.sh \
	tests/programs/starkv_command.sh \
	tests/programs/starkv_overlap.sh

TESTS += $(program_tests)
EXTRA_DIST += $(program_tests) tests/programs/common.sh tests/programs/mlp_common.sh
