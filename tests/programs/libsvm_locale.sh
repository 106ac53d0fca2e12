#!/usr/bin/env bash
# The LIBSVM reader in a locale with a decimal comma, which is built here since few hosts have one.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

reader_tests=$top_builddir/tests/programs/test_libsvm
[[ -x $reader_tests ]] || skip "built without CUnit"
localedef -i de_DE -f ISO-8859-1 "$scratch/comma" || skip "cannot build a German locale"
succeeds env LOCPATH="$scratch" LC_ALL=comma \
    "$reader_tests" a_decimal_comma_in_the_locale_changes_nothing
