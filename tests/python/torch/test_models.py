"""The weights follow DistributedDataParallel's, for each kind of model."""

import pytest
import starkv.torch
import torch
from job import RANK, delay
from models import (
    MLP,
    Convolutional,
    Detour,
    Sparse,
    Transformer,
    bfloat16_mlp,
    channels_last,
    wide_mlp,
)
from trainers import (
    ADAM,
    NOT_ON_STORE,
    ROUNDING,
    SGD,
    ByHand,
    DDP,
    StarKV,
    assert_replicas_are_equal,
    both_forms,
    distance,
    follows,
    optimizing,
)

pytestmark = pytest.mark.usefixtures("gloo")

ADAGRAD = optimizing(torch.optim.Adagrad, lr=0.05, eps=1e-3)
PLAIN_SGD = optimizing(torch.optim.SGD, lr=0.2)


def twenty_steps(trainer):
    trainer.train(20)


def buffers(trainer):
    return {name: value.clone() for name, value in trainer.model.named_buffers()}


@both_forms
@pytest.mark.parametrize(
    "model, optimizer",
    [(MLP, SGD), (wide_mlp, ADAM), (Transformer, SGD), (Transformer, ADAM)],
    ids=["mlp", "wide_mlp", "transformer_sgd", "transformer_adam"],
)
def test_dense_models(model, optimizer, update_in_backward):
    ours, _ = follows(twenty_steps, model, optimizer, update_in_backward=update_in_backward)
    assert ours.sharded() == set(ours.weights())


@both_forms
@pytest.mark.parametrize("model", [Convolutional, channels_last])
def test_batch_norm(model, update_in_backward):
    def loop(trainer):
        for _ in range(20):
            trainer.train(1)
            trainer.note(buffers(trainer))

    ours, ddp = follows(loop, model, update_in_backward=update_in_backward)
    strides = [[value.stride() for value in side.model.parameters()] for side in (ours, ddp)]
    assert strides[0] == strides[1]


def test_buffers_can_stay_local():
    def loop(trainer):
        trainer.train()
        trainer.note(buffers(trainer))

    def same_first_buffers(trainer):
        trainer.model.layers[1].running_mean.fill_(0.5)

    local = {"broadcast_buffers": False}
    follows(loop, Convolutional, before=same_first_buffers, oracle_options=local, **local)


@pytest.mark.parametrize("late", [0, 1])
def test_a_forward_sees_the_buffers_of_rank_0(late):
    def watch(trainer):
        norm = trainer.model.layers[1]
        norm.running_var.fill_(RANK + 2)
        norm.register_forward_pre_hook(lambda *_: trainer.note(buffers(trainer)))

    def loop(trainer):
        for _ in range(3):
            delay(late)
            trainer.train(1)

    ours, _ = follows(loop, Convolutional, before=watch)
    for seen in ours.notes:
        assert_replicas_are_equal(seen)


@both_forms
@pytest.mark.parametrize(
    "optimizer",
    [PLAIN_SGD, optimizing(torch.optim.SGD, lr=0.1, momentum=0.9), ADAGRAD],
    ids=["sgd", "momentum", "adagrad"],
)
def test_sparse_embeddings(optimizer, update_in_backward):
    follows(twenty_steps, Sparse, optimizer, update_in_backward=update_in_backward)


@both_forms
@pytest.mark.parametrize("given", ["dense", "sparse"])
def test_sparse_adam_beside_a_dense_optimizer(given, update_in_backward):
    makers = {
        "dense": lambda model: ADAM(model.last),
        "sparse": lambda model: torch.optim.SparseAdam(model.tables(), lr=0.01, eps=1e-3),
    }
    optimizer, second = makers.pop(given), makers.popitem()[1]
    ours, _ = follows(
        twenty_steps,
        Sparse,
        optimizer,
        before=lambda trainer: trainer.others.append(second(trainer.model)),
        update_in_backward=update_in_backward,
    )
    assert ours.sharded() == ({"last.weight", "last.bias"} if given == "dense" else set())


@both_forms
def test_a_batch_of_nothing_but_padding(update_in_backward):
    def loop(trainer):
        for padded_ranks in [(), (0,), (0, 1), (1,), ()]:
            ids, random = trainer.batch()
            trainer.model.zero_grad()
            outputs = trainer.network(ids * (RANK not in padded_ranks))
            trainer.backward(trainer.loss_of(outputs, random))
            trainer.update()

    follows(loop, Sparse, PLAIN_SGD, oracle=ByHand, update_in_backward=update_in_backward)


@both_forms
def test_a_sparse_table_that_also_gets_a_dense_gradient(update_in_backward):
    class Tied(Sparse):
        def forward(self, ids):
            return super().forward(ids) + self.words(ids[:, 0]) @ self.words.weight[:11].T / 8

    follows(model=Tied, optimizer=PLAIN_SGD, oracle=ByHand, update_in_backward=update_in_backward)


@both_forms
def test_frozen_parameters(update_in_backward):
    ours, _ = follows(
        before=lambda trainer: trainer.model.middle.requires_grad_(False),
        update_in_backward=update_in_backward,
    )
    assert ours.model.middle.weight.grad is None


@both_forms
@pytest.mark.parametrize("optimizer", [ADAM, NOT_ON_STORE], ids=["sharded", "averaged"])
def test_unfreezing_and_freezing_later(optimizer, update_in_backward):
    def loop(trainer):
        trainer.train(2)
        trainer.model.first.requires_grad_(True)
        trainer.train(3)
        trainer.model.last.requires_grad_(False)
        trainer.train(2)

    follows(
        loop,
        optimizer=optimizer,
        oracle=ByHand,
        before=lambda trainer: trainer.model.first.requires_grad_(False),
        update_in_backward=update_in_backward,
    )


@both_forms
@pytest.mark.parametrize("optimizer", [SGD, ADAM, NOT_ON_STORE], ids=["sgd", "adam", "averaged"])
def test_unused_parameters(optimizer, update_in_backward):
    def loop(trainer):
        for users in [(), (0, 1), (0,), (), (1,), (), (0, 1)]:
            trainer.model.takes_detour = RANK in users
            trainer.train(1)

    follows(
        loop,
        Detour,
        optimizer,
        oracle_options={"find_unused_parameters": True},
        update_in_backward=update_in_backward,
    )


@both_forms
def test_parameters_of_odd_shapes_and_types(update_in_backward):
    class Odd(MLP):
        def __init__(self):
            super().__init__()
            self.scalar = torch.nn.Parameter(torch.rand(()))
            self.empty = torch.nn.Parameter(torch.zeros(0, 3))
            self.precise = torch.nn.Parameter(torch.rand(11, dtype=torch.float64))
            self.transposed = torch.nn.Parameter(torch.rand(11, 8).T / 8)
            self.counts = torch.nn.Parameter(torch.full((2,), RANK + 1), requires_grad=False)
            self.left, self.right = map(torch.nn.Parameter, torch.rand(2, 11))  # in one storage

        def forward(self, x):
            outputs = super().forward(x) * self.scalar + self.empty.sum() + x @ self.transposed
            return outputs * self.left * self.counts[0] + self.right + self.precise.float()

    follows(model=Odd, optimizer=ADAM, update_in_backward=update_in_backward)


@both_forms
def test_recurrent_and_parametrized_layers(update_in_backward):
    class Recurrent(MLP):
        def __init__(self):
            super().__init__()
            self.memory = torch.nn.LSTM(8, 8)
            torch.nn.utils.parametrizations.weight_norm(self.middle)

        def forward(self, x):
            return super().forward(self.memory(x)[0])

    follows(model=Recurrent, update_in_backward=update_in_backward)


@both_forms
def test_parameters_that_the_store_cannot_update(update_in_backward):
    class Marked(torch.nn.Parameter):
        pass

    class Rare(MLP):
        def __init__(self):
            super().__init__()
            self.marked = Marked(torch.rand(11))
            self.phases = torch.nn.Parameter(torch.rand(11, dtype=torch.complex64))
            self.limited = torch.nn.Embedding(1, 11, max_norm=0.5)

        def forward(self, x):
            outputs = super().forward(x) + self.limited(torch.tensor(0))
            return outputs * self.marked + self.phases.abs()

    ours, _ = follows(model=Rare, oracle=ByHand, update_in_backward=update_in_backward)
    assert set(ours.weights()) - ours.sharded() == {"marked", "phases", "limited.weight"}
    assert type(ours.model.marked) is Marked


def test_parameters_outside_the_model_stay_local():
    def add_scale(trainer):
        trainer.scale = torch.nn.Parameter(torch.ones(()))
        trainer.optimizer.param_groups[0]["params"].append(trainer.scale)

    def loop(trainer):
        for _ in range(5):
            trainer.optimizer.zero_grad()
            trainer.backward(trainer.loss() * trainer.scale)
            trainer.update()
            trainer.note(trainer.scale.detach())

    follows(loop, before=add_scale)


def relative_error(ours, oracle, loop):
    """How far the weights end from the oracle's, as a share of the distance that they move."""
    first_weights = oracle.weights()
    loop(oracle)
    loop(ours)
    assert_replicas_are_equal(ours.weights())
    return distance(ours.weights(), oracle.weights()) / distance(oracle.weights(), first_weights)


@both_forms
@pytest.mark.parametrize("optimizer", [SGD, ADAM, NOT_ON_STORE], ids=["sgd", "adam", "averaged"])
def test_bfloat16(optimizer, update_in_backward):
    ours = StarKV(bfloat16_mlp, optimizer).start(update_in_backward=update_in_backward)
    assert relative_error(ours, DDP(bfloat16_mlp, optimizer).start(), twenty_steps) < 0.05
    assert {value.dtype for value in ours.model.parameters()} == {torch.bfloat16}


@pytest.mark.parametrize("master_weights, expected", [(False, 1.0), (True, 1 - 8 / 1024)])
def test_master_weights_keep_steps_that_bfloat16_would_lose(master_weights, expected):
    trainer = StarKV(bfloat16_mlp, optimizing(torch.optim.SGD, lr=1 / 1024))
    torch.nn.init.ones_(trainer.model.last.bias)
    trainer.start(master_weights=master_weights)
    for _ in range(8):
        trainer.model.zero_grad()
        trainer.backward(trainer.network(trainer.batch()[0])[0].sum())  # the bias's gradient is 1
        trainer.update()
    assert trainer.model.last.bias.tolist() == [expected] * 11


@both_forms
def test_autocast(update_in_backward):
    def loop(trainer):
        for _ in range(5):
            trainer.model.zero_grad()
            with torch.autocast("cpu", torch.bfloat16):
                loss = trainer.loss()
            trainer.backward(loss)
            trainer.update()

    ours = StarKV().start(update_in_backward=update_in_backward)
    assert relative_error(ours, DDP().start(), loop) < 0.01


@pytest.mark.parametrize("update_on_store", [True, False])
@pytest.mark.parametrize("compression, limit", [("bfloat16", 0.02), ("float16", 0.003)])
def test_compression(compression, limit, update_on_store):
    ours = StarKV().start(compression=compression, update_on_store=update_on_store)
    assert ROUNDING["rtol"] / 10 < relative_error(ours, DDP().start(), twenty_steps) < limit


def test_a_buffer_that_is_set_through_data():
    class Scaled(MLP):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", torch.ones(()))

        def forward(self, x):
            return super().forward(x) * self.scale

    def loop(trainer):
        for scale in [2, 3, 4]:
            trainer.train(1)
            trainer.model.scale.data.fill_(scale)

    follows(loop, Scaled)


def test_a_backward_that_reaches_only_parameters_that_were_frozen():
    def loop(trainer):
        model = trainer.model
        model.requires_grad_(False).last.requires_grad_(True)
        second = torch.optim.SGD(model.last.parameters(), lr=0.1)
        for _ in range(2):
            model.zero_grad()
            trainer.backward()
            if isinstance(trainer, ByHand):
                trainer.average()
            second.step()

    follows(
        loop,
        optimizer=lambda model: SGD(model.first),
        oracle=ByHand,
        before=lambda trainer: trainer.model.last.requires_grad_(False),
    )


def test_two_models_that_share_an_activation():
    activation = torch.nn.Tanh()
    models = [torch.nn.Sequential(torch.nn.Linear(2, 2), activation) for _ in range(2)]
    for model in models:
        starkv.torch.parallelize(model, SGD(model))
    for model in models:
        starkv.torch.finish(model)
    assert vars(activation) == vars(torch.nn.Tanh())


def test_a_parameter_that_is_not_aligned():
    def misalign(trainer):
        weight = trainer.model.middle.weight
        file = bytearray(b" " + weight.detach().numpy().tobytes())
        weight.data = torch.frombuffer(file, dtype=weight.dtype, offset=1).view_as(weight)

    ours, _ = follows(before=misalign)
    assert "middle.weight" in ours.sharded()
