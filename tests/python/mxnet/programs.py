"""Seeded random programs, and what runs them on an MXNet store or on a `starkv.Store`.

Programs keep clear of the differences in docs/mxnet.md. Values are small multiples of a quarter,
so sums are exact in any order.
"""

import random
from dataclasses import dataclass, field

import mxnet as mx
import numpy as np

import starkv

# The two put epsilon in different places, so here it is too small to matter.
TINY = 1e-20


@dataclass
class Rows:
    shape: tuple
    ids: np.ndarray
    rows: np.ndarray


@dataclass
class Rule:
    """An optimizer as each side spells it. Without one, `updater` is a function or None."""

    mxnet: tuple = None
    starkv: object = None
    clip: float = None
    updater: object = None
    sparse: bool = True  # MXNet has a form for row-sparse values
    any_rate: bool = True  # the two still agree when the rate changes
    dtypes: tuple = ("float32", "float64")  # those that MXNet takes


def halve_and_add(gradient, value):
    value *= 0.5
    value += gradient


def add(gradient, value):
    value += gradient


RULES = {
    "replace": Rule(dtypes=("float32", "float64", "int32", "int64")),
    "add": Rule(updater=add),
    "halve_and_add": Rule(updater=halve_and_add, sparse=False),
    "sgd": Rule(
        ("sgd", dict(learning_rate=0.1, wd=0.01, rescale_grad=0.5, clip_gradient=1.5)),
        starkv.SGD(lr=0.1, weight_decay=0.01, gradient_scale=0.5),
        clip=1.5,
    ),
    "momentum": Rule(
        ("sgd", dict(learning_rate=0.1, momentum=0.9, wd=0.01)),
        starkv.SGD(lr=0.1, momentum=0.9, weight_decay=0.01),
        any_rate=False,
    ),
    "momentum_not_lazy": Rule(
        ("sgd", dict(learning_rate=0.1, momentum=0.9, lazy_update=False)),
        starkv.SGD(lr=0.1, momentum=0.9, lazy=False),
        any_rate=False,
    ),
    "nag": Rule(
        ("nag", dict(learning_rate=0.1, momentum=0.9)),
        starkv.SGD(lr=0.1, momentum=0.9, nesterov=True),
        sparse=False,
        any_rate=False,
    ),
    "adam": Rule(
        ("adam", dict(learning_rate=0.1, beta1=0.8, beta2=0.9, epsilon=TINY, rescale_grad=0.5)),
        starkv.Adam(lr=0.1, betas=(0.8, 0.9), eps=TINY, gradient_scale=0.5),
    ),
    "adagrad": Rule(
        ("adagrad", dict(learning_rate=0.1, eps=TINY)),
        starkv.Adagrad(lr=0.1, eps=TINY),
        dtypes=("float32",),
    ),
    "rmsprop": Rule(
        ("rmsprop", dict(learning_rate=0.1, gamma1=0.9, epsilon=TINY)),
        starkv.RMSprop(lr=0.1, alpha=0.9, eps=TINY),
        sparse=False,
        dtypes=("float32",),
    ),
    "ftrl": Rule(
        ("ftrl", dict(learning_rate=0.1, lamda1=0.05, beta=2, wd=0.01)),
        starkv.FTRL(lr=0.1, l1=0.05, beta=2, weight_decay=0.01),
        dtypes=("float32",),
    ),
}


@dataclass
class Key:
    name: object
    shape: tuple
    dtype: str
    is_sparse: bool  # its initial and its pushed values
    values_per_rank: int


@dataclass
class Call:
    method: str
    keys: list = field(default_factory=list)
    values: list = None  # values[key][rank] is a list
    outs: int = 0  # for each key; a pushpull with none is in place
    ids: list = None
    priority: int = 0
    rate: float = None


class Generator:
    def __init__(self, seed, rule, ranks, compressed=False):
        self.choose = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.rule, self.ranks, self.compressed = rule, ranks, compressed
        self.names = self.choose.choice([[7, 0, 3, 2**31 - 1, 12], ["b", "a", "7", "w.0", "é"]])
        self.keys = []

    def program(self, length):
        calls = [self.create()]
        makers = [self.create, self.push, self.push, self.pushpull, self.pull, self.pull_rows]
        if self.rule.mxnet and self.rule.any_rate:
            makers.append(lambda: Call("set_learning_rate", rate=self.choose.uniform(0.01, 0.2)))
        while len(calls) < length:
            call = self.choose.choice(makers)()
            if call.keys or call.rate:
                call.priority = self.choose.randint(-3, 3)
                calls.append(call)
        return [*calls, Call("pull", self.keys, outs=1)]

    def create(self):
        method = self.choose.choice(["init", "broadcast"])
        unused = self.names[len(self.keys) :]
        keys = [self.new_key(name) for name in unused[: self.choose.randint(1, 2)]]
        self.keys = self.keys + keys
        # MXNet's optimizers need every row of a row-sparse key to be stored.
        every_row = self.rule.mxnet is not None
        values = [[[self.value(key, 1, every_row)] for _ in range(self.ranks)] for key in keys]
        return Call(method, keys, values, outs=self.choose.randint(1, 2))

    def new_key(self, name):
        shape = tuple(self.choose.randint(1, 7) for _ in range(self.choose.randint(1, 3)))
        if self.compressed:  # MXNet compresses each value, and StarKV each rank's sum
            return Key(name, shape, "float32", False, 1)
        is_sparse = self.rule.sparse and len(shape) > 1 and self.choose.random() < 0.5
        dtype = "float32" if is_sparse else self.choose.choice(self.rule.dtypes)
        return Key(name, shape, dtype, is_sparse, self.choose.randint(1, 3))

    def value(self, key, fewest_rows, every_row=False):
        dense = (self.numbers.integers(-8, 9, key.shape) / 4).astype(key.dtype)
        if not key.is_sparse:
            return dense
        count = key.shape[0] if every_row else self.choose.randint(fewest_rows, key.shape[0])
        ids = np.array(sorted(self.choose.sample(range(key.shape[0]), count)), np.int64)
        return Rows(key.shape, ids, dense[ids])

    def some_keys(self, wanted=lambda key: True):
        keys = [key for key in self.keys if wanted(key)]
        return self.choose.sample(keys, min(len(keys), self.choose.randint(1, 3)))

    def values_for(self, keys):
        fewest_rows = 0 if self.rule.mxnet else 1
        return [
            [[self.value(key, fewest_rows) for _ in range(key.values_per_rank)]
             for _ in range(self.ranks)]
            for key in keys
        ]  # fmt: skip

    def push(self):
        keys = self.some_keys()
        return Call("push", keys, self.values_for(keys))

    def pushpull(self):
        outs = self.choose.randint(0, 2)
        keys = self.some_keys(lambda key: outs or not key.is_sparse)
        return Call("pushpull", keys, self.values_for(keys), outs)

    def pull(self):
        return Call("pull", self.some_keys(), outs=self.choose.randint(1, 3))

    def pull_rows(self):
        keys = self.some_keys(lambda key: key.is_sparse)
        ids = [self.numbers.integers(0, key.shape[0], self.choose.randint(1, 9)) for key in keys]
        return Call("row_sparse_pull", keys, outs=1, ids=ids)


class Runner:
    """Gives a store the values of the ranks that it stands for. Nothing waits until the end."""

    def __init__(self, kv, ranks):
        self.kv, self.ranks = kv, ranks

    def run(self, program):
        """For each call, the contents of its outputs."""
        outputs = [self.call(call) for call in program]
        return [[self.contents(out) for out in outs] for outs in outputs]

    def call(self, call):
        if call.method == "set_learning_rate":
            self.set_learning_rate(call.rate)
            return []
        names, method = [key.name for key in call.keys], getattr(self.kv, call.method)
        ranks = self.ranks[:1] if call.method in ("init", "broadcast") else self.ranks
        values = [
            [self.array(value) for rank in ranks for value in by_rank[rank]]
            for by_rank in call.values or []
        ]
        outs = [[self.output(key, bool(call.ids)) for _ in range(call.outs)] for key in call.keys]

        def form(items):  # one key and one array may each go without a list
            items = [i[0] if isinstance(i, list) and len(i) == 1 else i for i in items]
            return items[0] if len(items) == 1 else items

        if call.method == "init":
            method(form(names), form(values))
            return []
        if call.method == "push":
            method(form(names), form(values), priority=call.priority)
            return []
        if call.method == "pull":
            method(form(names), out=form(outs), priority=call.priority)
        elif call.method == "row_sparse_pull":
            ids = [self.array(ids) for ids in call.ids]
            method(form(names), out=form(outs), priority=call.priority, row_ids=form(ids))
        elif call.outs:
            method(form(names), form(values), out=form(outs), priority=call.priority)
        else:
            method(form(names), form(values), priority=call.priority)
            outs = [[each[0], each[-1]] for each in values]
        return [out for each in outs for out in each]

    def output(self, key, is_sparse):
        junk = np.full(key.shape, 99, key.dtype)
        return self.array(Rows(key.shape, np.array([0]), junk[:1]) if is_sparse else junk)


class OnMXNet(Runner):
    def set_rule(self, rule):
        if rule.mxnet:
            self.optimizer = mx.optimizer.create(rule.mxnet[0], **rule.mxnet[1])
            self.kv.set_optimizer(self.optimizer)
        elif rule.updater:
            self.kv._set_updater(lambda key, gradient, value: rule.updater(gradient, value))

    def set_learning_rate(self, rate):
        self.optimizer.set_learning_rate(rate)

    def array(self, value):
        if isinstance(value, Rows):
            pair = (value.rows, value.ids)
            return mx.nd.sparse.row_sparse_array(pair, shape=value.shape, dtype=value.rows.dtype)
        return mx.nd.array(value, dtype=value.dtype)

    def contents(self, out):
        if out.stype == "row_sparse":
            return out.indices.asnumpy(), out.data.asnumpy()
        return None, out.asnumpy()


class OnStarKV(Runner):
    def set_rule(self, rule):
        if rule.starkv:
            self.kv.set_optimizer(rule.starkv)
            self.kv.set_gradient_options(mean=False, clip_value=rule.clip)
        elif rule.updater:
            self.kv.set_updater(lambda key, gradient, value: rule.updater(gradient, value))

    def set_learning_rate(self, rate):
        self.kv.set_learning_rate(rate)

    def array(self, value):
        if isinstance(value, Rows):
            return starkv.RowSparse(value.shape, value.ids, value.rows, value.rows.dtype.name)
        return value.copy()

    def contents(self, out):
        if isinstance(out, starkv.RowSparse):
            return out.ids, out.rows
        self.kv.wait(out)
        return None, out
