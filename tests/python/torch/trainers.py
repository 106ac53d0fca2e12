"""One training loop under StarKV and under its oracles, and the comparison of their results."""

import contextlib
import copy

import pytest
import starkv.torch
import torch
import torch.distributed as dist
from job import RANK, RANKS
from models import CLASSES, MLP

ROUNDING = {"rtol": 1e-4, "atol": 5e-6}
EXACTLY = {"rtol": 0, "atol": 0}

both_forms = pytest.mark.parametrize("update_in_backward", [False, True], ids=["step", "backward"])


def optimizing(kind, **options):
    return lambda model: kind(model.parameters(), **options)


# The large eps keeps Adam from blowing up the rounding noise of a gradient that is really zero.
ADAM = optimizing(torch.optim.AdamW, lr=0.01, eps=1e-3)
SGD = optimizing(torch.optim.SGD, lr=0.05, momentum=0.9, weight_decay=0.01)
NOT_ON_STORE = optimizing(torch.optim.Adamax, lr=0.01, eps=1e-3)


class Trainer:
    """Plain PyTorch. Each rank has first weights and batches of its own."""

    def __init__(self, model=MLP, optimizer=SGD):
        torch.manual_seed(RANK + 1)
        self.model = self.network = model()
        self.optimizer = optimizer(self.model)
        self.others = []  # schedulers and second optimizers, which step after the optimizer
        self.batches_taken = 0
        self.notes = []  # whatever else a test wants compared

    def batch(self):
        self.batches_taken += 1
        random = torch.Generator().manual_seed(self.batches_taken * RANKS + RANK)
        return self.model.inputs(random), random

    def loss_of(self, outputs, random):
        logits = outputs.reshape(-1, CLASSES)
        labels = torch.randint(CLASSES, (len(logits),), generator=random)
        return torch.nn.functional.cross_entropy(logits, labels)

    def loss(self):
        inputs, random = self.batch()
        return self.loss_of(self.network(inputs), random)

    def backward(self, loss=None):
        (self.loss() if loss is None else loss).backward()

    def update(self):
        for stepper in [self.optimizer, *self.others]:
            stepper.step()

    def train(self, steps=5):
        for _ in range(steps):
            self.model.zero_grad()
            self.backward()
            self.update()

    def evaluate(self, mode=torch.no_grad):
        inputs = self.model.inputs(torch.Generator().manual_seed(0))
        with mode():
            outputs = self.model.eval()(inputs)
        self.model.train()
        return outputs

    def note(self, value):
        self.notes.append(copy.deepcopy(value))

    def weights(self):
        return {name: value.detach().clone() for name, value in self.model.named_parameters()}

    def no_sync(self):
        return self.network.no_sync()

    def clip(self, max_norm):
        return torch.nn.utils.clip_grad_norm_(self.model.parameters(), max_norm)


class StarKV(Trainer):
    unfinished = []  # conftest.py finishes them after each test

    def start(self, **options):
        self.network, self.optimizer = starkv.torch.parallelize(
            self.model, self.optimizer, **options
        )
        self.unfinished.append(self)
        return self

    def finish(self):
        self.unfinished.remove(self)
        starkv.torch.finish(self.model)

    def clip(self, max_norm):
        return starkv.torch.clip_grad_norm_(self.model.parameters(), max_norm)

    def sharded(self):
        return set(starkv.torch.sharded(self.model))


class DDP(Trainer):
    def start(self, **options):
        self.network = torch.nn.parallel.DistributedDataParallel(self.model, **options)
        return self


class ByHand(Trainer):
    """Averages gradients just before the update: the oracle for loops that DDP cannot run."""

    def start(self):
        for parameter in self.model.parameters():
            dist.broadcast(parameter.detach(), 0)
        return self

    def no_sync(self):
        return contextlib.nullcontext()

    def average(self):
        for parameter in self.model.parameters():
            gradients = [value.to_dense() for value in gather(parameter.grad) if value is not None]
            parameter.grad = sum(gradients) / RANKS if gradients else None

    def update(self):
        self.average()
        super().update()


def gather(value):
    values = [None] * RANKS
    dist.all_gather_object(values, value)
    return values


def assert_replicas_are_equal(values):
    # Tensors pickle slowly.
    own = {
        name: value.flatten().view(torch.uint8).numpy().tobytes() for name, value in values.items()
    }
    different = [name for other in gather(own) for name in own if other[name] != own[name]]
    assert not different, "these differ between the ranks"


def assert_same_weights(ours, oracle):
    weights = ours.weights()
    assert_replicas_are_equal(weights)
    torch.testing.assert_close(weights, oracle.weights(), **ROUNDING)


def assert_same_optimizer_state(actual, expected, tolerance=ROUNDING):
    assert actual.keys() == expected.keys()
    assert actual["param_groups"] == expected["param_groups"]
    torch.testing.assert_close(actual["state"], expected["state"], **tolerance)


def distance(weights, others):
    return (
        sum(float(weights[name].double().dist(others[name].double())) ** 2 for name in weights)
        ** 0.5
    )


def follows(
    loop=Trainer.train,
    model=MLP,
    optimizer=SGD,
    *,
    oracle=DDP,
    oracle_options=None,
    before=None,
    **options,
):
    """Runs the loop under the oracle and under StarKV, which must give the same weights and notes.

    `before` gets each trainer while it is still plain. Returns StarKV's trainer and the oracle's.
    """
    theirs, ours = oracle(model, optimizer), StarKV(model, optimizer)
    if before:
        before(theirs)
        before(ours)
    first_weights = theirs.start(**oracle_options or {}).weights()
    loop(theirs)
    assert distance(theirs.weights(), first_weights) > 0.01, "the loop trains too little to tell"
    loop(ours.start(**options))
    assert_same_weights(ours, theirs)
    torch.testing.assert_close(ours.notes, theirs.notes, **ROUNDING)
    return ours, theirs
