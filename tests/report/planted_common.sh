# shellcheck shell=bash
# Sourced by the tests that plant a fault in a real run, and ask the report to name it.
# shellcheck source=reader_common.sh
source "${top_srcdir:?run this through make check}/tests/report/reader_common.sh"
need_mpi

# Runs the command with a trace, and leaves that run's part of the report on standard output.
report_on() { # COMMAND...
    STARKV_TRACE=$PWD/trace.json succeeds "$@"
    succeeds starkv report trace.json --json
    jq '.runs[0] | del(.stalls, .predictions)' stdout >run
    mv run stdout
}
