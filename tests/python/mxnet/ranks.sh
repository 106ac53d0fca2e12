#!/usr/bin/env bash
# The oracle, Gluon and MXNet's engine on two ranks; the manual's program; and how a job ends.
# shellcheck source=../common.sh
source "$(dirname "$0")/../common.sh"
here=$top_srcdir/tests/python/mxnet

run_pytest mxnet 2 "$here"/test_{engine,gluon,oracle}.py

awk '/^```/ && inside { exit } inside; /^```python$/ { inside = 1 }' \
    "$top_srcdir/docs/mxnet.md" >train.py
cat >>train.py <<'PYTHON'
assert abs(net.weight.data().asnumpy() - 1).max() < 0.05

# Rank 0 exits with a push that has not started. It must still arrive.
kv = mx.kv.create("starkv")
value = mx.nd.ones((400, 400))
kv.init(9, value)
kv.pushpull(9, mx.nd.dot(mx.nd.dot(value, value), value), out=value)
assert kv.rank == 0 or value.min().asscalar() == 2 * 400**2
PYTHON
succeeds on_ranks 2 "$python" train.py

cat >crash.py <<'PYTHON'
import time
import mxnet as mx
import starkv.mxnet

kv = mx.kv.create("starkv")
if kv.rank == 0:
    kv.init(0, mx.nd.ones(2))
    raise RuntimeError("rank 0 has crashed")
time.sleep(30)
open("waited", "w").close()
PYTHON
fails 1 "rank 0 has crashed" on_ranks 2 "$python" crash.py
[[ ! -e waited ]] || fail "the job outlasted the crash"
