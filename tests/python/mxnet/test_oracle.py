"""MXNet's own single-process stores are the oracle. They get the values of all our ranks.

STARKV_TEST_SEED and STARKV_TEST_PROGRAMS give the first seed, and the programs of each test.
"""

import contextlib
import os

import mxnet as mx
import numpy as np
import pytest
from programs import RULES, Generator, OnMXNet, OnStarKV

import starkv
import starkv.mxnet

FIRST_SEED = int(os.environ.get("STARKV_TEST_SEED", 1))
PROGRAMS = int(os.environ.get("STARKV_TEST_PROGRAMS", 3))
CALLS = 25

# MXNet only prints an exception in its optimizer, and goes on.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


@contextlib.contextmanager
def open_ours(name):
    if name == "starkv":
        kv, runner = mx.kv.create(name), OnMXNet
    else:
        kv, runner = starkv.create(name, slice_bytes=64), OnStarKV
    yield runner(kv, [kv.rank])
    kv.close()


def compare(our_name, their_name, rule_name, compression=None):
    rule = RULES[rule_name]
    tolerance = 2e-5 if rule.mxnet and our_name != "starkv" else 0
    for number in range(FIRST_SEED, FIRST_SEED + PROGRAMS):
        seed = int.from_bytes(f"{our_name} {rule_name} {number}".encode(), "little")
        with open_ours(our_name) as ours:
            ranks = ours.kv.num_workers
            program = Generator(seed, rule, ranks, compressed=bool(compression)).program(CALLS)
            theirs = OnMXNet(mx.kv.create(their_name), list(range(ranks)))
            for runner in ours, theirs:
                runner.set_rule(rule)
                if compression:
                    runner.kv.set_gradient_compression(compression)
            results = zip(program, ours.run(program), theirs.run(program))
        for index, (call, found, expected) in enumerate(results):
            where = f"seed {number}, {our_name}, call {index}: {call.method} of {call.keys}"
            assert len(found) == len(expected), where
            for (ids, data), (expected_ids, expected_data) in zip(found, expected):
                np.testing.assert_array_equal(ids, expected_ids, where)
                assert (data.shape, data.dtype) == (expected_data.shape, expected_data.dtype), where
                np.testing.assert_allclose(data, expected_data, tolerance, tolerance, False, where)


@pytest.mark.parametrize("rule", RULES)
def test_random_programs(rule):
    if starkv.num_workers() == 1:
        compare("local", "local", rule)
        compare("device", "device", rule)
    else:
        compare("dist_sync", "local", rule)


@pytest.mark.parametrize("rule", ["replace", "add", "adam"])
def test_random_programs_on_our_store_for_mxnet(rule):
    compare("starkv", "local", rule)


@pytest.mark.parametrize("rule", ["replace", "sgd"])
def test_random_programs_with_two_bit_compression(rule):
    for ours in ["device"] if starkv.num_workers() == 1 else ["dist_sync", "starkv"]:
        compare(ours, "device", rule, {"type": "2bit", "threshold": 0.75})
