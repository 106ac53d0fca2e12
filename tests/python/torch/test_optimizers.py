"""Optimizers, their options, groups and schedules, on the store and off it."""

import pytest
import torch
from job import delay
from models import MLP, Sparse
from torch import optim
from torch.optim import lr_scheduler
from trainers import (
    ADAM,
    NOT_ON_STORE,
    SGD,
    ByHand,
    assert_same_optimizer_state,
    both_forms,
    follows,
    optimizing,
)

pytestmark = pytest.mark.usefixtures("gloo")


class HalvedSGD(optim.SGD):
    """The store must not take a subclass for the optimizer that it derives from."""

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.grad /= 2
        super().step()


ON_STORE = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.8, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.8, "nesterov": True}),
    (optim.SGD, {"momentum": 0.8, "foreach": True}),
    (optim.Adam, {}),
    (optim.Adam, {"betas": (0.7, 0.9), "eps": 1e-2, "weight_decay": 0.1}),
    (optim.AdamW, {}),
    (optim.AdamW, {"betas": (0.7, 0.9), "eps": 1e-2, "weight_decay": 0.3}),
    (optim.Adagrad, {}),
    (optim.Adagrad, {"eps": 1e-2, "weight_decay": 0.1}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"alpha": 0.8, "eps": 1e-2, "weight_decay": 0.1, "momentum": 0.5}),
    (optim.RMSprop, {"centered": True}),
]
OFF_STORE = [
    (optim.SGD, {"momentum": 0.8, "dampening": 0.5}),
    (optim.SGD, {"maximize": True}),
    (optim.Adam, {"amsgrad": True, "betas": (0.5, 0.5)}),
    (optim.AdamW, {"maximize": True}),
    (optim.Adagrad, {"lr_decay": 0.3}),
    (optim.RMSprop, {"maximize": True}),
    (optim.Adam, {"eps": 0.0}),
    (optim.NAdam, {}),
    (HalvedSGD, {}),
]
ANYWHERE = [
    (optim.Adam, {"weight_decay": 0.3, "decoupled_weight_decay": True}),
    (optim.Adam, {"lr": torch.tensor(0.02)}),
    (optim.AdamW, {"fused": True}),
    (optim.Adagrad, {"initial_accumulator_value": 0.1}),
]


def each_of(cases):
    names = ["-".join([kind.__name__, *options]) for kind, options in cases]
    return pytest.mark.parametrize("kind, options", cases, ids=names)


def follows_with_its_state(kind, options):
    # In float64, the default eps does no harm.
    optimizer = optimizing(kind, **{"lr": 0.02, **options})
    ours, ddp = follows(model=lambda: MLP().double(), optimizer=optimizer)
    assert_same_optimizer_state(ours.optimizer.state_dict(), ddp.optimizer.state_dict())
    return ours


@each_of(ON_STORE)
def test_optimizers_on_the_store(kind, options):
    ours = follows_with_its_state(kind, options)
    assert ours.sharded() == set(ours.weights())


@each_of(OFF_STORE)
def test_optimizers_that_the_store_lacks(kind, options):
    assert follows_with_its_state(kind, options).sharded() == set()


@each_of(ANYWHERE)
def test_rarer_options(kind, options):
    follows_with_its_state(kind, options)


def test_adagrad_with_an_initial_sum_on_sparse_tables():
    follows(
        model=Sparse, optimizer=optimizing(optim.Adagrad, lr=0.1, initial_accumulator_value=0.1)
    )


def test_a_sharded_optimizer_keeps_no_copy_of_the_state():
    ours, ddp = follows(optimizer=ADAM)

    def elements(optimizer):
        return sum(value.numel() for state in optimizer.state.values() for value in state.values())

    assert elements(ours.optimizer) <= elements(ddp.optimizer) / 2


@pytest.mark.parametrize(
    "model, optimizer, options",
    [
        (MLP, NOT_ON_STORE, {}),
        (MLP, SGD, {"update_on_store": False}),
        (Sparse, optimizing(optim.SGD, lr=0.2), {"update_on_store": False}),
    ],
    ids=["lacking", "forced", "sparse"],
)
def test_gradients_are_averaged_by_the_end_of_backward(model, optimizer, options):
    def loop(trainer):
        for _ in range(3):
            trainer.model.zero_grad()
            delay()
            trainer.backward()
            gradients = [parameter.grad for parameter in trainer.model.parameters()]
            trainer.note([(value.is_sparse, value.to_dense()) for value in gradients])
            trainer.model.last.bias.grad.mul_(3)
            trainer.update()

    ours, _ = follows(loop, model, optimizer, **options)
    assert ours.sharded() == set()


@both_forms
def test_parameter_groups(update_in_backward):
    def grouped(model):
        groups = [
            {"params": [model.first.weight, model.last.weight], "weight_decay": 0.5},
            {"params": [model.first.bias], "lr": 0.05, "betas": (0.5, 0.6)},
            {"params": [model.last.bias], "lr": 0.0},
            {"params": [model.middle.weight], "amsgrad": True},
        ]
        return optim.AdamW(groups, lr=0.01, eps=1e-3, weight_decay=0)

    ours, ddp = follows(optimizer=grouped, update_in_backward=update_in_backward)
    assert ours.sharded() == {"first.weight", "last.weight", "first.bias", "last.bias"}
    assert_same_optimizer_state(ours.optimizer.state_dict(), ddp.optimizer.state_dict())


@both_forms
def test_a_group_that_is_added_later(update_in_backward):
    def loop(trainer):
        trainer.train(2)
        trainer.optimizer.add_param_group({"params": trainer.model.first.parameters(), "lr": 0.03})
        trainer.train(3)

    follows(loop, optimizer=lambda model: ADAM(model.last), update_in_backward=update_in_backward)


SCHEDULES = {
    "step": (SGD, lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.3)),
    "from_zero": (ADAM, lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: step / 3)),
    "one_cycle_momentum": (SGD, lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.2, 10)),
    "one_cycle_betas": (ADAM, lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.05, 10)),
}


@both_forms
@pytest.mark.filterwarnings("error:.*optimizer.step")
@pytest.mark.parametrize("made", ["before", "after"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedulers(name, made, update_in_backward):
    optimizer, scheduler = SCHEDULES[name]

    def schedule(trainer):
        trainer.others.append(scheduler(trainer.optimizer))

    def loop(trainer):
        if made == "after":
            schedule(trainer)
        trainer.train(8)

    before = schedule if made == "before" else None
    follows(loop, optimizer=optimizer, before=before, update_in_backward=update_in_backward)


def test_settings_that_change_between_backward_and_step():
    def loop(trainer):
        for step in range(5):
            trainer.model.zero_grad()
            trainer.backward()
            trainer.optimizer.param_groups[0].update(lr=0.1 / (step + 1), weight_decay=step / 10)
            trainer.update()

    follows(loop)


def test_momentum_that_is_turned_on_later():
    def loop(trainer):
        trainer.train(2)
        trainer.optimizer.param_groups[0]["momentum"] = 0.9
        trainer.train(3)

    follows(loop, optimizer=optimizing(optim.SGD, lr=0.1))


@both_forms
def test_closures(update_in_backward):
    def loop(trainer):
        def closure():
            trainer.optimizer.zero_grad()
            loss = trainer.loss()
            loss.backward()
            return loss

        for _ in range(2):
            trainer.note(trainer.optimizer.step(closure).detach())
            with torch.no_grad():  # a closure gets its gradients all the same
                trainer.note(trainer.optimizer.step(closure=closure).detach())

    follows(loop, update_in_backward=update_in_backward)


def test_a_closure_that_is_called_several_times():
    def loop(trainer):
        def closure():
            trainer.optimizer.zero_grad()
            trainer.batches_taken = 0
            loss = trainer.loss()
            loss.backward()
            return loss

        trainer.optimizer.step(closure)

    follows(loop, lambda: MLP().double(), optimizing(optim.LBFGS, lr=0.1, max_iter=4))


def test_step_hooks_run_once_and_see_the_new_weights():
    def add_hooks(trainer):
        def look(*_):
            trainer.note(trainer.weights())

        trainer.optimizer.register_step_pre_hook(look)
        trainer.optimizer.register_step_post_hook(look)

    follows(before=add_hooks)


@both_forms
def test_a_step_without_gradients_changes_nothing(update_in_backward):
    def loop(trainer):
        trainer.update()
        trainer.train(2)
        trainer.model.zero_grad()
        trainer.update()
        trainer.train(2)

    follows(loop, optimizer=ADAM, oracle=ByHand, update_in_backward=update_in_backward)
