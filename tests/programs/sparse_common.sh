# shellcheck shell=bash
# Sourced by the tests of the factorization_machine and linear examples.
# shellcheck source=tests/programs/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# A value from the last line, whose form this checks.
result() { # NAME
    tail -n 1 stdout |
        grep -Ex 'logloss=[0-9.]+ auc=([01]\.[0-9]+|nan) step_ms=[0-9.]+ checksum=[0-9a-f]{8}' |
        grep -Eo "$1=[^ ]+" | cut -d= -f2 || fail "the last line is not a result"
}

# The last line without its timing.
outcome() {
    result logloss && result auc && result checksum
}

has_outcome() { # OUTCOME
    [[ $(outcome) == "$1" ]] || fail "the outcome is not: $1"
}
