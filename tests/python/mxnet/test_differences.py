"""The differences that docs/mxnet.md lists, each shown on both sides."""

import mxnet as mx
import numpy as np
import pytest
from programs import OnMXNet, OnStarKV, Rows, Rule

import starkv


class Side:
    """Short forms of a store's calls, on lists of numbers."""

    def __init__(self, runner):
        self.runner, self.kv = runner, runner.kv

    def array(self, values, dtype="float32"):
        return self.runner.array(np.array(values, dtype))

    def rows(self, by_id, dtype="float32"):
        """A row-sparse array of the shape (3, 1)."""
        rows = np.array(list(by_id.values()), dtype).reshape(-1, 1)
        return self.runner.array(Rows((3, 1), np.array(list(by_id), "int64"), rows))

    def read(self, array):
        ids, data = self.runner.contents(array)
        return data.tolist() if ids is None else dict(zip(ids.tolist(), data.ravel().tolist()))

    def pull(self, key, shape=1):
        out = self.array(np.zeros(shape))
        self.kv.pull(key, out=out)
        return self.read(out)

    def pull_rows(self, key, ids, dtype="int64"):
        out = self.rows({})
        self.kv.row_sparse_pull(key, out=out, row_ids=self.array(ids, dtype))
        return self.read(out)

    def optimize(self, rule, steps):
        """The weight 1 after the steps, each a learning rate and a gradient."""
        self.runner.set_rule(rule)
        self.kv.init(0, self.array([1]))
        for rate, gradient in steps:
            self.runner.set_learning_rate(rate)
            self.kv.push(0, self.array([gradient]))
        return self.pull(0)[0]


@pytest.fixture
def theirs():
    return Side(OnMXNet(mx.kv.create("local"), [0]))


@pytest.fixture
def ours():
    with starkv.create("local", slice_bytes=8) as kv:
        yield Side(OnStarKV(kv, [0]))


def test_changing_a_pushed_array(theirs, ours):
    for side, expected in (theirs, 9), (ours, 1):
        side.kv.init(0, side.array([0]))
        value = side.array([1])
        side.kv.push(0, value)
        side.read(value)
        value[:] = 9
        assert side.pull(0) == [expected]


def test_a_misspelt_name():
    assert mx.kv.create("dsit_sync").num_workers == 1
    with pytest.raises(starkv.Error, match="dist_sync"):
        starkv.create("dsit_sync")


def test_both_kinds_of_key(theirs, ours):
    for side in theirs, ours:
        side.kv.init(3, side.array([1]))
    with pytest.raises(mx.MXNetError, match="Mixed key types"):
        theirs.kv.init("3", theirs.array([2]))
    ours.kv.init("3", ours.array([2]))
    assert (ours.pull(3), ours.pull("3")) == ([1], [2])


def test_a_list_with_a_bad_entry(theirs, ours):
    for side, error, expected in (theirs, mx.MXNetError, 5), (ours, starkv.Error, 1):
        side.kv.init(0, side.array([5]))
        out = side.array([1])
        with pytest.raises(error):
            side.kv.pull([0, 1], out=[out, side.array([0])])
        assert side.read(out) == [expected]


def test_a_second_broadcast(theirs, ours):
    for side in theirs, ours:
        side.kv.broadcast(0, side.array([1]), out=side.array([0]))
    with pytest.raises(mx.MXNetError, match="duplicate init"):
        theirs.kv.broadcast(0, theirs.array([2]), out=theirs.array([0]))
    ours.kv.broadcast(0, ours.array([2]), out=ours.array([0]))
    assert ours.pull(0) == [2]


def test_a_value_of_another_shape(theirs, ours):
    for side in theirs, ours:
        side.kv.init(0, side.array([1]))
    theirs.kv.push(0, theirs.array([2, 3]))
    assert theirs.pull(0, shape=2) == [2, 3]
    with pytest.raises(starkv.Error, match=r"\(1\).*\(2\)"):
        ours.kv.push(0, ours.array([2, 3]))
    assert ours.pull(0) == [1]


def test_a_longer_list_of_values(ours):
    """MXNet would write past its scratch buffers."""
    ours.kv.init(0, ours.array([0]))
    for count in 2, 5:
        ours.kv.push(0, [ours.array([1]) for _ in range(count)])
        assert ours.pull(0) == [count]


def test_row_sparse_outputs(theirs, ours):
    for side, pulled, summed in (theirs, {2: 9}, {0: 1}), (ours, {1: 4}, {0: 1, 2: 2}):
        side.kv.init(0, side.rows({1: 4}))
        out = side.rows({2: 9})
        side.kv.pull(0, out=out)
        assert side.read(out) == pulled
        values = [side.rows({0: 1}), side.rows({2: 2})]
        side.kv.pushpull(0, values)
        assert side.read(values[0]) == summed


def test_a_dense_pull_of_float64_rows(theirs, ours):
    def pull(side):
        side.kv.init(0, side.rows({1: 4}, "float64"))
        out = side.array([[9]] * 3, "float64")
        side.kv.pull(0, out=out)
        return side.read(out)

    with pytest.raises(mx.MXNetError, match="data type"):
        pull(theirs)
    assert pull(ours) == [[0], [4], [0]]


def test_rows_of_a_dense_key(theirs, ours):
    for side in theirs, ours:
        side.kv.init(0, side.array([[1], [2], [3]]))
    with pytest.raises(mx.MXNetError, match="row_sparse"):
        theirs.pull_rows(0, [2])
    assert ours.pull_rows(0, [2]) == {2: 3}


def test_rows_of_an_empty_key(theirs, ours):
    for side, expected in (theirs, {}), (ours, {1: 0}):
        side.kv.init(0, side.rows({}))
        assert side.pull_rows(0, [1]) == expected


def test_bad_row_ids(theirs, ours):
    for side in theirs, ours:
        side.kv.init(0, side.rows({1: 4}))
    assert theirs.pull_rows(0, [3]) == {3: 0}
    assert theirs.pull_rows(0, [1.5], "float32") == {1: 4}
    with pytest.raises(starkv.Error, match="3"):
        ours.pull_rows(0, [3])
    with pytest.raises(starkv.Error, match="int32 or int64"):
        ours.pull_rows(0, [1.5], "float32")


def test_half_precision_sums(theirs, ours):
    for side, expected in (theirs, np.inf), (ours, 40000):
        side.kv.init(0, side.array([0], "float16"))
        side.kv.push(0, [side.array([x], "float16") for x in (-40000, 40000, 40000)])
        assert side.pull(0) == [expected]


def test_compression_of_several_values(theirs, ours):
    settings = {"type": "2bit", "threshold": 0.5}
    with pytest.raises(Exception, match="not supported"):
        theirs.kv.set_gradient_compression(settings)
    for side, expected in (Side(OnMXNet(mx.kv.create("device"), [0])), 1), (ours, 0.5):
        side.kv.set_gradient_compression(settings)
        side.kv.init(0, side.array([0]))
        side.kv.push(0, [side.array([1]), side.array([1])])
        assert side.pull(0) == [expected]


def test_what_an_updater_gets(theirs, ours):
    for side, expected in (theirs, [4]), (ours, [2, 2]):
        sizes = []
        side.runner.set_rule(Rule(updater=lambda gradient, _, to=sizes: to.append(gradient.size)))
        side.kv.init(0, side.array([0] * 4))
        side.kv.push(0, side.array([1] * 4))
        side.pull(0, shape=4)
        assert sizes == expected


@pytest.mark.parametrize(
    ("rule", "steps", "on_mxnet", "on_starkv"),
    [
        (Rule(("sgd", dict(momentum=0.5)), starkv.SGD(1, momentum=0.5)),
         [(1, 1), (0.1, 1)], -(0.5 + 0.1), -0.1 * (0.5 + 1)),
        (Rule(("nag", dict(momentum=0.5, wd=0.5)),
              starkv.SGD(1, momentum=0.5, weight_decay=0.5, nesterov=True)),
         [(0.5, 0), (0.5, 0)], 0.625 * (1 - 0.375 - 0.0625), 0.625 * (1 - 0.375) - 0.0625),
        (Rule(("adam", dict(beta2=0.75, epsilon=1)), starkv.Adam(1, betas=(0.9, 0.75), eps=1)),
         [(1, 2)], 1 - 0.5 * 2 / (1 + 1), 1 - 2 / (2 + 1)),
        (Rule(("adagrad", dict(eps=9)), starkv.Adagrad(1, eps=9)),
         [(1, 4)], 1 - 4 / 5, 1 - 4 / (4 + 9)),
        (Rule(("rmsprop", dict(gamma1=0.75, epsilon=9)), starkv.RMSprop(1, alpha=0.75, eps=9)),
         [(1, 8)], 1 - 8 / 5, 1 - 8 / (4 + 9)),
        (Rule(("adagrad", dict(wd=0.5)), starkv.Adagrad(1, weight_decay=0.5)),
         [(1, 4)], 1 - (1 + 0.5), 1 - 1),
        (Rule(("adam", dict(wd=2, clip_gradient=1)), starkv.Adam(1, weight_decay=2), clip=1),
         [(1, -3)], 1 + 1, 1 - 1),
        (Rule(("rmsprop", dict(gamma1=0.75, wd=2, clip_gradient=1)),
              starkv.RMSprop(1, alpha=0.75, weight_decay=2), clip=1),
         [(1, -3)], 1 + 2, 1 - 2),
    ],
)  # fmt: skip
def test_optimizer_formulas(theirs, ours, rule, steps, on_mxnet, on_starkv):
    assert theirs.optimize(rule, steps) == pytest.approx(on_mxnet, abs=1e-4)
    assert ours.optimize(rule, steps) == pytest.approx(on_starkv, abs=1e-4)


def test_optimizer_state_in_float64(theirs, ours):
    weight = theirs.array([1], "float64")
    for name in "adagrad", "rmsprop", "ftrl":
        state = mx.optimizer.create(name).create_state(0, weight)
        assert state[0].dtype == np.float32
    ours.kv.set_optimizer(starkv.Adagrad(1, eps=1e-20))
    weight = ours.array([1], "float64")
    ours.kv.init(0, weight)
    ours.kv.pushpull(0, ours.array([1e30], "float64"), out=weight)  # its square is no float32
    assert ours.read(weight) == [0]


def test_optimizing_a_key_that_lacks_rows(theirs, ours):
    def step(side):
        side.runner.set_rule(Rule(("sgd", dict(learning_rate=1)), starkv.SGD(1)))
        side.kv.init(0, side.rows({0: 1}))
        side.kv.push(0, side.rows({2: 3}))
        return side.pull_rows(0, [0, 2])

    with pytest.raises(mx.MXNetError, match="all rows"):
        step(theirs)
    assert step(ours) == {0: 1, 2: -3}
