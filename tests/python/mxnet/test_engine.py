"""The order between MXNet's operations and StarKV's, and what failures do. For two ranks."""

import os
import subprocess
import threading

import mxnet as mx
import numpy as np
import pytest

import starkv.mxnet

RANK = starkv.rank()


@pytest.fixture
def kv():
    store = mx.kv.create("starkv")
    assert (store.type, store.rank, store.num_workers) == ("starkv", RANK, 2)
    yield store
    store.close()


@pytest.fixture
def meet():
    """A barrier that leaves the store under test alone."""
    with starkv.create("dist_sync") as other:
        yield other.barrier


gate = threading.Event()


@mx.operator.register("held")
class Held(mx.operator.CustomOpProp):
    """A copy that MXNet makes only once the gate is open."""

    class Operator(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            assert gate.wait(30)
            self.assign(out_data[0], req[0], in_data[0])

    def create_operator(self, ctx, shapes, dtypes):
        return self.Operator()


def test_a_push_waits_for_its_value_and_holds_up_nothing_else(kv):
    late, early = mx.nd.zeros(3), mx.nd.ones(3)
    kv.init([0, 1], [late, early])
    gate.clear()
    mx.nd.Custom(mx.nd.full(3, RANK + 1), op_type="held", out=late)
    kv.pushpull(0, late)
    kv.pushpull(1, early)
    assert early.asnumpy().tolist() == [2] * 3
    gate.set()
    assert late.asnumpy().tolist() == [3] * 3


def test_mxnet_waits_for_a_result_and_may_reuse_the_value_at_once(kv, meet):
    value, out = mx.nd.full(3, RANK + 1), mx.nd.zeros(3)
    kv.init(0, out)
    if RANK == 1:
        meet()
    before = out + 1
    kv.pushpull(0, value, out=out)
    value[:] = 100
    after = out * 2
    assert (before + value).asnumpy().tolist() == [101] * 3
    if RANK == 0:
        meet()
    assert after.asnumpy().tolist() == [6] * 3


def test_long_chains_on_views_of_one_array_in_different_orders(kv):
    flat = mx.nd.zeros((4, 20000))
    keys = list(range(4))
    kv.init(keys, [flat[key] for key in keys])
    for _ in range(12):
        flat += RANK + 1
        inputs = [flat[key] * 1 for key in keys]
        for key in reversed(keys) if RANK else keys:
            kv.push(key, inputs[key], priority=-key)
        kv.pull(keys, out=[flat[key] for key in keys])
    assert (flat.asnumpy() == 3 * (2**12 - 1)).all()


def test_an_updater_may_come_after_plain_pushes(kv):
    out = mx.nd.ones(2)
    kv.init(0, out)
    kv.push(0, out)
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    kv.pushpull(0, mx.nd.full(2, 3), out=out)
    assert out.asnumpy().tolist() == [-1, -1]


def test_an_optimizers_failure_is_raised(kv):
    value = mx.nd.ones(2, dtype="float64")
    kv.set_optimizer(mx.optimizer.RMSProp())
    kv.init(0, value)
    with pytest.raises(mx.MXNetError, match="expected float64, got float32"):
        kv.push(0, value)


def test_a_bad_call_changes_nothing(kv):
    one = mx.nd.ones(2)
    kv.init("w", one)
    with pytest.raises(ValueError, match="'x' has not been initialized"):
        kv.push(["w", "x"], [one, one])
    with pytest.raises(ValueError, match=r"'w' has the shape \(2,\).*\(3,\)"):
        kv.push("w", [one, mx.nd.ones(3)])
    with pytest.raises(ValueError, match="float32.*float64"):
        kv.push("w", one.astype("float64"))
    with pytest.raises(ValueError, match="only once"):
        kv.init("w", one)
    with pytest.raises(ValueError, match="2 keys, but 1 values"):
        kv.push(["w", "w"], [one])
    with pytest.raises(ValueError, match="is empty"):
        kv.push("w", [])
    with pytest.raises(TypeError, match="int or a str, not float"):
        kv.init(1.5, one)
    with pytest.raises(TypeError, match="all integers or all strings"):
        kv.init(1, one)
    with pytest.raises(TypeError, match="NDArray, not ndarray"):
        kv.push("w", np.ones(2))
    with pytest.raises(starkv.Error, match="uint8"):
        kv.init("bytes", one.astype("uint8"))
    out = mx.nd.zeros(2)
    kv.pull("w", out=out)
    assert out.asnumpy().tolist() == [1, 1]


def test_a_failure_is_raised_where_the_result_is_read(kv):
    value = mx.nd.ones(2 + RANK)
    kv.broadcast("uneven", value, out=value)
    result = value + 1
    with pytest.raises(mx.MXNetError, match="StarKV.*uneven"):
        result.asnumpy()


def fork():
    child = os.fork()
    if child == 0:
        os._exit(0)
    return os.waitpid(child, 0)[1]


@pytest.mark.parametrize("run_child", [fork, lambda: subprocess.call(["true"])])
def test_a_child_process_with_an_operation_in_flight(kv, meet, run_child):
    value = mx.nd.ones(2)
    kv.init(0, value)
    if RANK == 1:
        meet()
    kv.pushpull(0, value)
    if RANK == 0:
        meet()
    assert run_child() == 0
    assert value.asnumpy().tolist() == [2, 2]
