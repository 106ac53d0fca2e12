"""Optimizers, updaters, steps and compression, on any number of ranks."""

import dataclasses
import pickle
import sys
import traceback

import numpy as np
import pytest
from helpers import add, fail, floats, pulled, refused

import starkv


def sgd(o, w, g, s, t):
    g = g + o.weight_decay * w
    s["m"] = o.momentum * s["m"] + g
    return w - o.lr * (g + o.momentum * s["m"] if o.nesterov else s["m"])


def adam(o, w, g, s, t):
    if isinstance(o, starkv.AdamW):
        w = w * (1 - o.lr * o.weight_decay)
    else:
        g = g + o.weight_decay * w
    s["m"] = o.betas[0] * s["m"] + (1 - o.betas[0]) * g
    s["v"] = o.betas[1] * s["v"] + (1 - o.betas[1]) * g * g
    spread = np.sqrt(s["v"] / (1 - o.betas[1] ** t)) + o.eps
    return w - o.lr * s["m"] / (1 - o.betas[0] ** t) / spread


def adagrad(o, w, g, s, t):
    g = g + o.weight_decay * w
    s["v"] = s["v"] + g * g
    return w - o.lr * g / (np.sqrt(s["v"]) + o.eps)


def rmsprop(o, w, g, s, t):
    g = g + o.weight_decay * w
    s["v"] = o.alpha * s["v"] + (1 - o.alpha) * g * g
    s["a"] = o.alpha * s["a"] + (1 - o.alpha) * g * o.centered
    s["m"] = o.momentum * s["m"] + g / (np.sqrt(s["v"] - s["a"] ** 2) + o.eps)
    return w - o.lr * s["m"]


def ftrl(o, w, g, s, t):
    s["m"] = s["m"] + g - (np.sqrt(s["v"] + g * g) - np.sqrt(s["v"])) * w / o.lr
    s["v"] = s["v"] + g * g
    shrunk = -np.sign(s["m"]) * np.maximum(abs(s["m"]) - o.l1, 0)
    return shrunk / ((o.beta + np.sqrt(s["v"])) / o.lr + o.weight_decay)


@pytest.mark.parametrize(
    "optimizer, formula",
    [
        (starkv.SGD(0.1, momentum=0.8, weight_decay=0.02, nesterov=True, gradient_scale=0.5), sgd),
        (starkv.SGD(lazy=False, master_weights=False), sgd),
        (starkv.Adam(0.1, betas=[0.7, 0.9], eps=0.01, weight_decay=0.02), adam),
        (starkv.AdamW(0.1), adam),
        (starkv.Adagrad(0.1, eps=0.01, weight_decay=0.02), adagrad),
        (
            starkv.RMSprop(
                0.1, alpha=0.8, eps=0.01, weight_decay=0.02, momentum=0.5, centered=True
            ),
            rmsprop,
        ),
        (starkv.FTRL(0.3, l1=0.2, beta=0.7, weight_decay=0.02), ftrl),
    ],
)
def test_optimizers_follow_their_formulas(kv, optimizer, formula):
    random = np.random.default_rng(0)
    weight, state = random.normal(size=9), {"m": 0, "v": 0, "a": 0}
    kv.init("w", weight, slice_bytes=16)
    kv.set_optimizer(optimizer)
    assert kv.get_optimizer() == optimizer == pickle.loads(pickle.dumps(optimizer))
    for step in range(1, 5):
        gradients = random.normal(size=(kv.num_workers, 9))
        kv.push("w", gradients[kv.rank])
        weight = formula(
            optimizer, weight, gradients.sum(0) * optimizer.gradient_scale, state, step
        )
    assert pulled(kv, "w") == pytest.approx(weight, rel=1e-9)


def test_settings_of_the_store_and_of_a_key(kv):
    kv.init([0, "own", "metric"], [floats(1)] * 3)
    with refused("STATE", "optimizer"):
        kv.get_optimizer()
    kv.set_optimizer(starkv.SGD(1, momentum=0.5))
    kv.set_optimizer(starkv.SGD(2), key="own")
    kv.set_replace("metric")
    kv.set_gradient_options(mean=True, clip_value=3)
    kv.set_gradient_options(mean=True, key="own")
    kv.push([0, "own", "metric"], [floats(4)] * 3)
    assert [pulled(kv, key)[0] for key in (0, "own", "metric")] == [-2, -7, 4 * kv.num_workers]

    kv.set_hyperparameters(dataclasses.replace(kv.get_optimizer(key=0), momentum=0.25))
    kv.set_learning_rate(4)
    kv.set_learning_rate(np.float32(0.5), key="own")
    kv.set_gradient_options(mean=None, key="own")
    kv.push([0, "own"], [floats(0), floats(4)])
    assert [pulled(kv, key)[0] for key in (0, "own")] == [-5, -8.5]
    kv.set_optimizer(None, key="own")
    assert kv.get_optimizer(key="own") == starkv.SGD(4, momentum=0.25) != starkv.Adam(4)
    with refused("INVALID", "learning"):
        kv.set_optimizer(starkv.SGD(float("nan")))
    with pytest.raises(TypeError, match="starkv.SGD"):
        kv.set_optimizer("sgd")


def test_optimizer_state_can_be_read_and_replaced(kv):
    kv.set_optimizer(starkv.SGD(1, momentum=0.5))
    kv.init("w", floats(0, 0))
    kv.overwrite_state("w", "momentum_buffer", floats(2, 4))
    kv.push("w", floats(0, 0))
    momentum = floats(0, 0)
    kv.pull_state("w", "momentum_buffer", momentum)
    assert pulled(kv, "w").tolist() == [-1, -2]
    kv.wait(momentum)
    assert momentum.tolist() == [1, 2]


def test_an_updater_runs_in_order(kv):
    kv.set_updater(add)
    kv.init("w", floats(0))
    for _ in range(100):
        kv.push("w", floats(1))
    kv.set_updater(lambda key, gradient, value: value.__imul__(2), key="w")
    kv.push("w", floats(1))
    assert pulled(kv, "w")[0] == 200 * kv.num_workers
    kv.set_updater(None, key="w")
    kv.set_updater(None)
    kv.push("w", floats(1))
    assert pulled(kv, "w")[0] == kv.num_workers


def test_an_updater_learns_where_its_slice_is(kv):
    kept = []

    def number(key, gradient, value, where):
        assert where.rank == kv.rank and value.dtype == "float32"
        kept.append(gradient)
        if where.row_ids is None:
            value[:] = key + where.offset + np.arange(len(value))
        else:
            value[:] = where.row_ids[:, None] + gradient

    kv.set_updater(number, with_slice=True)
    kv.init(100, np.zeros((6, 2), np.float16), slice_bytes=8)
    kv.init("rows", starkv.RowSparse((4, 2)))
    kv.push(100, np.ones((6, 2), np.float16))
    kv.push("rows", starkv.RowSparse((4, 2), [3, 1], np.ones((2, 2))))
    n = kv.num_workers
    assert pulled(kv, 100).ravel().tolist() == list(range(100, 112))
    assert pulled(kv, "rows")[:, 1].tolist() == [0, 1 + n, 0, 3 + n]
    kv.close()
    assert all((gradient == n).all() for gradient in kept)


def test_an_updaters_exception_is_the_cause_of_the_error(kv):
    ran = []
    kv.init("w", floats(5))
    kv.set_updater(lambda *arguments: ran.append(True) or fail(*arguments))
    out = floats(0)
    kv.pushpull("w", floats(1), out=out)
    with refused("TASK", '"w".*ZeroDivisionError: the loss is not finite') as caught:
        kv.wait(out)
    if ran:
        cause = caught.value.__cause__
        assert isinstance(cause, ZeroDivisionError)
        assert traceback.extract_tb(cause.__traceback__)[-1].name == "fail"
    assert pickle.loads(pickle.dumps(caught.value)).status is starkv.Status.TASK
    kv.clear_failure("w")
    assert pulled(kv, "w")[0] == 5


@pytest.mark.parametrize(
    "misdeed, words",
    [
        (lambda kv, value: value + 1, "in place"),
        (lambda kv, value: kv.wait(), "cannot wait"),
        (lambda kv, value: kv.close(), "cannot wait"),
        (lambda kv, value: starkv.shutdown(), "cannot wait"),
        (lambda kv, value: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_what_an_updater_must_not_do(local, misdeed, words):
    local.init("w", floats(5))
    local.set_updater(lambda key, gradient, value: misdeed(local, value))
    local.push("w", floats(1))
    with pytest.raises(starkv.Error, match=words):
        local.wait()


def test_an_updater_may_submit_work(local):
    local.init(["w", "log"], [floats(0)] * 2)
    local.set_updater(lambda key, gradient, value: local.push("log", gradient), key="w")
    local.push("w", floats(3))
    local.wait()
    assert pulled(local, "log")[0] == 3


def test_a_step_clips_by_the_norm_of_all_keys(kv):
    kv.set_optimizer(starkv.SGD(1))
    kv.set_gradient_options(mean=True)
    a, b, early, norm = floats(0), floats(0), np.zeros(()), floats(0)
    kv.init(["a", "b"], [a, b])
    kv.begin_step()
    kv.pushpull(["a", "b"], [[floats(1), floats(2)], [floats(2), floats(2)]], out=[a, b])
    kv.step_norm(early)
    kv.wait([early, a])
    assert (early, a[0]) == (5, 0)
    kv.commit_step(max_norm=1, norm=norm)
    kv.wait()
    assert [a[0], b[0], norm[0]] == pytest.approx([-0.6, -0.8, 5])

    for gradient, how in [(1, {"skip": True}), (np.inf, {"skip_if_not_finite": True})]:
        kv.begin_step()
        kv.push("a", floats(gradient))
        kv.commit_step(**how)
        assert pulled(kv, "a")[0] == a[0]


@pytest.mark.parametrize(
    "compression, expected",
    [
        ({"type": "2bit"}, [0.5, 0, -0.5]),
        ({"type": "2bit", "threshold": 2}, [0, 0, -2]),
        ({"type": "1bit"}, [1, 1, -1]),
        ({"type": "bfloat16"}, [1, 0.25, -3]),
        ({"type": "float16"}, [1 + 2**-10, 0.25, -3]),
        ({"type": "none"}, [1 + 2**-10 + 2**-20, 0.25, -3]),
    ],
)
def test_compression(kv, compression, expected):
    value = floats(1 + 2**-10 + 2**-20, 0.25, -3)
    kv.init(["follows", "exact"], [value, value])
    kv.set_gradient_compression(compression)
    kv.set_gradient_compression({"type": "none"}, key="exact")
    kv.push(["follows", "exact"], [value, value])
    assert pulled(kv, "follows").tolist() == [kv.num_workers * x for x in expected]
    assert np.array_equal(pulled(kv, "exact"), kv.num_workers * value)
    kv.set_gradient_compression(None)
    for wrong in ({"type": "3bit"}, {"type": "2bit", "treshold": 1}, {}):
        with refused("INVALID", "compression"):
            kv.set_gradient_compression(wrong)


def test_arguments_that_are_easy_to_confuse_must_be_named(kv):
    assert starkv.SGD(0.5) == starkv.SGD(lr=0.5)
    with pytest.raises(TypeError, match="SGD takes every argument after lr by its name"):
        starkv.SGD(0.5, 0.9, 0.1)
    with pytest.raises(TypeError, match="mean"):
        kv.set_gradient_options(clip_value=1)
