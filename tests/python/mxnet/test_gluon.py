"""Trainers on all ranks reach the weights of one process that has everybody's batches."""

import mxnet as mx
import numpy as np
import pytest
from mxnet import autograd, gluon
from mxnet.gluon import nn

import starkv.mxnet

STEPS = 8
RANK, RANKS = starkv.rank(), starkv.num_workers()


def perceptron():
    net = nn.HybridSequential()
    net.add(nn.Dense(16, "tanh"), nn.Dense(3))
    return net, lambda random, size: random.normal(size=(size, 5))


def convolution():
    """Evaluation makes MKL-DNN change the layout of these weights."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 3, activation="tanh"), nn.Conv2D(16, 3), nn.Dense(3))
    net.hybridize()
    return net, lambda random, size: random.normal(size=(size, 8, 6, 6))


def embedding(layer):
    def make():
        net = nn.Sequential()
        net.add(layer(), nn.Dense(3, in_units=8))
        return net, lambda random, size: random.integers(0, 50, (size, 2))

    return make


sparse_gradients = embedding(lambda: nn.Embedding(50, 4, sparse_grad=True))
sparse_weights = embedding(lambda: gluon.contrib.nn.SparseEmbedding(50, 4))


def train(model, optimizer, ranks, contexts=1, states=None, **options):
    """Trains on the batches of `ranks`, and gives the outputs for one more batch."""
    mx.random.seed(ranks[0])  # the ranks start with different weights
    net, draw = model()
    contexts = [mx.cpu(i) for i in range(contexts)]
    net.initialize(mx.init.Normal(0.1), contexts)
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.8)
    settings = {"learning_rate": 0.01, "lr_scheduler": schedule, **optimizer[1]}
    trainer = gluon.Trainer(net.collect_params(), optimizer[0], settings, **options)
    probe = mx.nd.array(draw(np.random.default_rng(99), 20))
    net(probe)
    if not trainer._kv_initialized:  # rank 0's weights would come only with the first step
        trainer._init_kvstore()
    trainer._init_params()

    for step in range(STEPS):
        size = 2 + 2 * (step % 2)
        batch = np.concatenate([draw(np.random.default_rng([step, rank]), size) for rank in ranks])
        parts = gluon.utils.split_and_load(batch.astype("float32"), contexts)
        with autograd.record():
            losses = [(net(part) - 1) ** 2 for part in parts]
        autograd.backward(losses)
        trainer.step(size * RANKS)
        if step == STEPS // 2:
            net(probe)
            if states:
                trainer.save_states(states)
                trainer.load_states(states)
    return net(probe).asnumpy()


MOMENTUM = ("sgd", {"momentum": 0.9, "wd": 0.01})


@pytest.mark.parametrize("update_on_kvstore", [True, False])
@pytest.mark.parametrize(
    ("model", "optimizer", "contexts"),
    [
        (perceptron, MOMENTUM, 1),
        (perceptron, ("lamb", {}), 2),
        (convolution, MOMENTUM, 1),
        (sparse_gradients, ("adam", {}), 1),
        (sparse_weights, ("adagrad", {}), 1),
    ],
)
def test_trainer(model, optimizer, contexts, update_on_kvstore, tmp_path):
    kv = mx.kv.create("starkv")
    options = dict(contexts=contexts, kvstore=kv, update_on_kvstore=update_on_kvstore)
    if model is sparse_weights and update_on_kvstore is False:
        with pytest.raises(ValueError, match="update_on_kvstore=False"):
            train(model, optimizer, [RANK], **options)
    else:
        found = train(model, optimizer, [RANK], states=str(tmp_path / "states"), **options)
        expected = train(model, optimizer, range(RANKS))
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    kv.close()


def test_the_store_may_be_given_by_name():
    found = train(perceptron, MOMENTUM, [RANK], kvstore="StarKV")
    np.testing.assert_allclose(found, train(perceptron, MOMENTUM, range(RANKS)), atol=1e-5)


def test_numpy_arrays():
    kv = mx.kv.create("starkv")
    with mx.util.np_shape(), mx.util.np_array():
        value = mx.np.array(RANK + 1.0)
        kv.init(0, value)
        kv.pushpull(0, value)
        assert value.item() == sum(range(1, RANKS + 1))
    kv.close()


def test_module():
    def fit(ranks, kvstore):
        mx.random.seed(ranks[0])
        x = np.concatenate([np.random.default_rng(rank).normal(size=(4, 3)) for rank in ranks])
        output = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="layer")
        module = mx.mod.Module(mx.sym.LinearRegressionOutput(output, name="softmax"))
        data = mx.io.NDArrayIter(x, x.sum(axis=1), batch_size=len(x))
        settings = {"learning_rate": 0.1, "rescale_grad": 1 / (4 * RANKS)}
        module.fit(data, None, "mse", kvstore=kvstore, optimizer_params=settings, num_epoch=3)
        return module.get_params()[0]["layer_weight"].asnumpy()

    np.testing.assert_allclose(fit([RANK], "starkv"), fit(range(RANKS), None), atol=1e-6)
