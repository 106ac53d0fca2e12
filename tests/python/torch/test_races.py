"""Nothing waits sooner than it must, and nothing reads a parameter too soon.

An update cannot exist before rank 1's backward. So rank 1 is held back, either until rank 0 gives a
sign, which proves that rank 0 did not wait, or for a moment, in which rank 0 would read old values.
"""

import copy
import io
import pickle
import threading

import pytest
import starkv
import torch
from job import RANK, delay, wait_for
from models import CLASSES, FEATURES, MLP, Convolutional, OnFeatures, Sparse, Transformer
from torch import nn
from trainers import ADAM, SGD, ByHand, StarKV, both_forms, follows, optimizing

pytestmark = pytest.mark.usefixtures("gloo")


def step_with_rank_1_late(trainer):
    trainer.model.zero_grad()
    loss = trainer.loss()
    if isinstance(trainer, StarKV):
        torch.distributed.barrier()
        delay()
    trainer.backward(loss)
    trainer.update()


@both_forms
@pytest.mark.parametrize(
    "model, optimizer",
    [(MLP, SGD), (Convolutional, SGD), (Transformer, ADAM)],
    ids=["mlp", "batch_norm", "transformer"],
)
def test_step_returns_before_the_update_exists(model, optimizer, update_in_backward, folder):
    def loop(trainer):
        trainer.others.append(torch.optim.lr_scheduler.ExponentialLR(trainer.optimizer, 0.9))
        trainer.train(2)
        loss = trainer.loss()
        trainer.optimizer.zero_grad()
        if RANK == 1 and isinstance(trainer, StarKV):
            wait_for(folder / "stepped")
        trainer.backward(loss)
        trainer.update()
        trainer.optimizer.zero_grad()
        for parameter in trainer.model.parameters():  # none of this needs the values
            trainer.note([parameter.shape, parameter.numel(), parameter.dtype.is_floating_point])
        if RANK == 0 and isinstance(trainer, StarKV):
            (folder / "stepped").touch()
        trainer.train(1)

    follows(loop, model, optimizer, update_in_backward=update_in_backward)


@both_forms
def test_a_forward_runs_up_to_the_first_parameter_that_it_lacks(update_in_backward, folder):
    def loop(trainer):
        trainer.train(2)
        if RANK == 1 and isinstance(trainer, StarKV):
            wait_for(folder / "first layer done")
        trainer.train(1)
        if RANK == 0 and isinstance(trainer, StarKV):
            trainer.model.first.register_forward_hook(
                lambda *_: (folder / "first layer done").touch()
            )
        trainer.train(1)

    follows(
        loop,
        before=lambda trainer: trainer.model.first.requires_grad_(False),
        update_in_backward=update_in_backward,
    )


def test_an_early_layer_runs_while_a_later_ones_update_is_outstanding(folder):
    class Branches(OnFeatures):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(FEATURES, CLASSES)
            self.last = nn.Linear(FEATURES, CLASSES)
            self.order = [self.first, self.last]

        def forward(self, x):
            return sum(layer(x).tanh() for layer in self.order)

    def stall_backward(_layer, _inputs, output):
        output.register_hook(lambda _: wait_for(folder / "first layer done"))

    def loop(trainer):
        model, is_ours = trainer.model, isinstance(trainer, StarKV)
        trainer.train(2)
        if RANK == 1 and is_ours:
            # Its backward now does the first layer, and then stops before the last.
            model.order.reverse()
            model.last.register_forward_hook(stall_backward)
        trainer.train(1)
        if RANK == 0 and is_ours:
            model.first.register_forward_hook(lambda *_: (folder / "first layer done").touch())
        trainer.train(1)

    follows(loop, Branches, update_in_backward=True)


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


def from_another_thread(weight):
    values = []
    thread = threading.Thread(target=lambda: values.append(weight.detach().clone()))
    thread.start()
    thread.join()
    return values[0]


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(context, weight):
        return weight * 2


# Each gets the model, and reads the last layer's weight.
READERS = {
    "operator": lambda model: model.last.weight + 0,
    "reflected": lambda model: torch.eye(CLASSES) @ model.last.weight,
    "keyword": lambda model: torch.add(torch.zeros(()), other=model.last.weight),
    "list": lambda model: torch.cat([torch.zeros(1, 16), model.last.weight]),
    "foreach": lambda model: torch._foreach_mul([model.last.weight], 2)[0],
    "index": lambda model: model.last.weight[3],
    "transposed": lambda model: model.last.weight.T,
    "data": lambda model: model.last.weight.data,
    "numpy": lambda model: torch.tensor(model.last.weight.detach().numpy()),
    "tolist": lambda model: torch.tensor(model.last.weight.tolist()),
    "repr": lambda model: torch.tensor(float(repr(model.last.weight).split("[[")[1].split(",")[0])),
    "storage": lambda model: torch.tensor([]).set_(model.last.weight.untyped_storage()),
    "constructor": lambda model: nn.Parameter(model.last.weight.data),
    "assignment": lambda model: torch.empty(CLASSES, 16).copy_(model.last.weight),
    "aten": lambda model: torch.ops.aten.mul(model.last.weight, 2),
    "function": lambda model: Doubled.apply(model.last.weight),
    "thread": lambda model: from_another_thread(model.last.weight),
    "forward": lambda model: model.last.forward(torch.ones(16)),
    "vector": lambda model: nn.utils.parameters_to_vector(model.last.parameters()),
    "state_dict": lambda model: model.state_dict()["last.weight"],
    "deepcopy": lambda model: copy.deepcopy(model).last.weight,
    "pickle": lambda model: pickle.loads(pickle.dumps(model)).last.weight,
    "save": lambda model: saved(model.last.weight),
}


@pytest.mark.parametrize("name", READERS)
def test_a_parameter_that_is_read_outside_its_module(name):
    def loop(trainer):
        trainer.train(1)
        step_with_rank_1_late(trainer)
        trainer.note(READERS[name](trainer.model).detach().clone())

    follows(loop)


KEPT = {
    "parameter": lambda model: model.last.weight,
    "view": lambda model: model.last.weight[2:5],
    "detached": lambda model: model.last.weight.detach(),
    "data": lambda model: model.last.weight.data,
    "numpy": lambda model: model.last.weight.detach().numpy(),
    "state_dict": lambda model: model.state_dict()["last.weight"],
}


@pytest.mark.parametrize("taken", ["before", "after"])
@pytest.mark.parametrize("name", KEPT)
def test_a_view_that_was_kept_from_earlier(name, taken):
    def keep(trainer):
        trainer.kept = KEPT[name](trainer.model)

    def loop(trainer):
        trainer.train(1)
        if taken == "after":
            keep(trainer)
        step_with_rank_1_late(trainer)
        trainer.note(trainer.kept.tolist())

    # DDP itself would overwrite the parameter under a view that autograd knows.
    follows(loop, oracle=ByHand, before=keep if taken == "before" else None)


def script(target):
    """Newer releases of PyTorch still run TorchScript, but no longer export its compiler."""
    return getattr(torch.jit, "script", torch.jit._script.script)(target)


def scripted_linear():
    def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return x @ weight.T

    return script(linear)


class OutOfTurn(MLP):
    """Reads the last layer's weight first, where no update has been waited for yet."""

    def __init__(self, linear=nn.functional.linear):
        super().__init__()
        self.linear = linear

    def forward(self, x):
        early = self.linear(x.repeat(1, 2), self.last.weight)
        return early + super().forward(x)


class AttentionFirst(OnFeatures):
    """MultiheadAttention reads the weights of out_proj without calling it."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(FEATURES, 2)
        self.attention.in_proj_weight.requires_grad_(False)
        self.attention.in_proj_bias.requires_grad_(False)
        self.last = nn.Linear(FEATURES, CLASSES)

    def forward(self, x):
        return self.last(self.attention(x, x, x)[0])


class KeptReference(MLP):
    """Gives TorchScript a weight that it has not fetched from its module."""

    takes_detour = True

    def __init__(self):
        super().__init__()
        self.middle.bias.requires_grad_(False)
        self.linear, self.kept = scripted_linear(), [self.middle.weight]

    def forward(self, x):
        x = self.first(x).tanh()
        return self.last(self.linear(x, self.kept[0]) if self.takes_detour else x)


def test_an_unseen_use_after_an_update_is_an_error():
    trainer = StarKV(KeptReference).start()
    trainer.model.takes_detour = False
    trainer.train(1)
    starkv.wait_all()
    trainer.model.takes_detour = True
    with pytest.raises(starkv.Error, match="middle.weight was used before its update had arrived"):
        trainer.backward()
    trainer.train(1)


@both_forms
def test_a_compiled_model(update_in_backward):
    def loop(trainer):
        if isinstance(trainer, StarKV):
            trainer.network = torch.compile(trainer.network, backend="eager")
        for _ in range(3):
            step_with_rank_1_late(trainer)

    follows(loop, OutOfTurn, update_in_backward=update_in_backward)


def with_a_scripted_layer():
    model = MLP()
    model.first = script(model.first)
    return model


MODELS = {
    "functional": OutOfTurn,
    "attention": AttentionFirst,
    "scripted_function": lambda: OutOfTurn(scripted_linear()),
    "kept_reference": KeptReference,
    "scripted_layer": with_a_scripted_layer,
    "transformer": Transformer,
    "sparse": Sparse,
}


@both_forms
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("name", MODELS)
def test_a_forward_right_after_a_late_step(name, update_in_backward):
    def loop(trainer):
        step_with_rank_1_late(trainer)
        step_with_rank_1_late(trainer)
        trainer.note(trainer.evaluate())  # which has fast paths of its own

    optimizer = optimizing(torch.optim.SGD, lr=0.2)
    follows(loop, MODELS[name], optimizer, update_in_backward=update_in_backward)


@both_forms
def test_a_weight_that_backward_still_needs_after_its_gradient(update_in_backward):
    class Reused(MLP):
        def forward(self, x):
            x = self.first(x).tanh() @ self.middle.weight.detach()
            x.register_hook(lambda _: delay(RANK))  # time for an update to arrive
            return self.last(self.middle(x).tanh())

    follows(
        lambda trainer: trainer.train(2),
        Reused,
        optimizing(torch.optim.SGD, lr=1.0),
        update_in_backward=update_in_backward,
    )


@both_forms
def test_a_penalty_on_the_weights_before_the_forward(update_in_backward):
    def loop(trainer):
        for _ in range(2):
            step_with_rank_1_late(trainer)
            trainer.model.zero_grad()
            penalty = sum(parameter.square().sum() for parameter in trainer.model.parameters())
            trainer.backward(penalty + trainer.loss())
            trainer.update()

    follows(loop, update_in_backward=update_in_backward)
