"""Saving, resuming, copying and changing the state of a model and its optimizer."""

import copy
import pickle

import pytest
import torch
from job import RANK, delay, wait_for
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
    DDP,
    EXACTLY,
    NOT_ON_STORE,
    SGD,
    ByHand,
    StarKV,
    Trainer,
    assert_same_optimizer_state,
    assert_same_weights,
    both_forms,
    follows,
    optimizing,
)

pytestmark = pytest.mark.usefixtures("gloo")

ADAGRAD = optimizing(torch.optim.Adagrad, lr=0.05, eps=1e-3)
RMSPROP = optimizing(torch.optim.RMSprop, lr=0.003, eps=1e-3, momentum=0.5, centered=True)
SETUPS = {
    "sliced": (wide_mlp, ADAM),
    "channels_last": (channels_last, SGD),
    "tied": (Transformer, RMSPROP),
    "sparse": (Sparse, ADAGRAD),
    "averaged": (MLP, NOT_ON_STORE),
}


def snapshot(trainer):
    return {
        "model": trainer.model.state_dict(),
        "optimizer": trainer.optimizer.state_dict(),
        "batches": trainer.batches_taken,
    }


def restore(trainer, state):
    trainer.model.load_state_dict(state["model"])
    trainer.optimizer.load_state_dict(state["optimizer"])
    trainer.batches_taken = state["batches"]


def save_on_rank_0(trainer, path):
    """Rank 1 meanwhile calls nothing of StarKV's."""
    if RANK == 0:
        torch.save(snapshot(trainer), path)
        path.with_suffix(".whole").touch()
    wait_for(path.with_suffix(".whole"))
    return torch.load(path, weights_only=True)


def assert_resumes_exactly(model, optimizer, loaded, folder, **options):
    unbroken = StarKV(model, optimizer).start(**options)
    unbroken.train(3)
    state = save_on_rank_0(unbroken, folder / "state.pt")
    unbroken.train(3)

    resumed = StarKV(model, optimizer)
    if loaded == "after":
        resumed.start(**options)
    restore(resumed, state)
    if loaded == "before":
        resumed.start(**options)
    resumed.train(3)
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), **EXACTLY)
    assert_same_optimizer_state(
        resumed.optimizer.state_dict(), unbroken.optimizer.state_dict(), EXACTLY
    )


@both_forms
@pytest.mark.parametrize("loaded", ["before", "after"])
@pytest.mark.parametrize("name", SETUPS)
def test_a_resumed_run_has_the_same_bits(name, loaded, update_in_backward, folder):
    assert_resumes_exactly(*SETUPS[name], loaded, folder, update_in_backward=update_in_backward)


@pytest.mark.parametrize("master_weights", [False, True])
def test_a_resumed_run_in_bfloat16_has_the_same_bits(master_weights, folder):
    # A plain optimizer would round the state as it loads it.
    assert_resumes_exactly(bfloat16_mlp, ADAM, "after", folder, master_weights=master_weights)


@pytest.mark.parametrize("name", SETUPS)
@pytest.mark.parametrize("first, second", [(StarKV, DDP), (DDP, StarKV)])
def test_state_passes_between_starkv_and_plain_pytorch(first, second, name, folder):
    expected = DDP(*SETUPS[name]).start()
    expected.train(6)
    saver, loader = first(*SETUPS[name]).start(), second(*SETUPS[name]).start()
    saver.train(3)
    restore(loader, save_on_rank_0(saver, folder / "state.pt"))
    loader.train(3)
    assert_same_weights(loader, expected)
    assert_same_optimizer_state(loader.optimizer.state_dict(), expected.optimizer.state_dict())


@pytest.mark.parametrize("optimizer", [SGD, ADAM, ADAGRAD], ids=["sgd", "adam", "adagrad"])
def test_a_parameter_has_state_once_it_has_had_a_gradient(optimizer):
    def loop(trainer):
        trainer.note(trainer.optimizer.state_dict()["state"])
        for takes_detour in [False, True, False]:
            trainer.model.takes_detour = takes_detour
            trainer.train(1)
            trainer.note(trainer.optimizer.state_dict()["state"])

    follows(loop, Detour, optimizer, oracle=ByHand)


@both_forms
@pytest.mark.parametrize("saver", [0, 1])
def test_one_rank_saves_while_the_other_trains_on(saver, update_in_backward):
    def loop(trainer):
        for late in [saver, 1 - saver]:
            trainer.train(1)
            delay(late)
            if saver == RANK:
                trainer.note(trainer.optimizer.state_dict()["state"])
            trainer.train(1)

    follows(loop, wide_mlp, ADAM, update_in_backward=update_in_backward)


def test_saving_between_backward_and_step():
    def loop(trainer):
        trainer.train(2)
        trainer.backward()
        trainer.note(snapshot(trainer)["optimizer"]["state"])
        trainer.update()

    follows(loop, optimizer=ADAM)


@both_forms
@pytest.mark.parametrize("steps_before", [0, 2])
def test_going_back_to_an_earlier_state(steps_before, update_in_backward):
    def loop(trainer):
        trainer.train(steps_before)
        state = copy.deepcopy(snapshot(trainer))
        trainer.optimizer.param_groups[0]["lr"] = 0.1
        trainer.train(1)
        delay()
        trainer.train(1)
        restore(trainer, state)
        trainer.train(3)

    follows(loop, optimizer=ADAM, update_in_backward=update_in_backward)


def clamp(model):
    for parameter in model.parameters():
        parameter.data.clamp_(-0.2, 0.2)


@torch.no_grad()
def shrink(model):
    model.last.weight.mul_(0.9)


def replace(model):
    model.last.weight.data = model.last.weight.data * 0.9


def through_a_view(model):
    model.last.weight.detach().T[2] = 0.1


def through_state_dict(model):
    model.state_dict()["last.weight"][2] = 0.1


def load(model):
    model.load_state_dict({name: torch.full(p.shape, 0.1) for name, p in model.named_parameters()})


def from_vector(model):
    size = sum(parameter.numel() for parameter in model.parameters())
    torch.nn.utils.vector_to_parameters(torch.arange(size).sin() / 4, model.parameters())


def reinitialize(model):
    torch.nn.init.eye_(model.last.weight)


@both_forms
@pytest.mark.parametrize(
    "change",
    [clamp, shrink, replace, through_a_view, through_state_dict, load, from_vector, reinitialize],
)
def test_parameters_that_all_ranks_change(change, update_in_backward):
    def loop(trainer):
        change(trainer.model)
        trainer.train(1)
        change(trainer.model)
        if isinstance(trainer, StarKV):
            delay()
        trainer.train(1)
        change(trainer.model)
        trainer.train(2)

    follows(loop, oracle=ByHand, update_in_backward=update_in_backward)


def test_rows_that_all_ranks_change():
    def loop(trainer):
        for _ in range(3):
            trainer.train(1)
            trainer.model.words.weight.data.mul_(0.9)

    follows(loop, Sparse, ADAGRAD)


def test_parameters_that_change_between_backward_and_step():
    def loop(trainer):
        for _ in range(3):
            trainer.model.zero_grad()
            trainer.backward()
            shrink(trainer.model)
            trainer.update()

    follows(loop)


@both_forms
@pytest.mark.parametrize("evaluator", [0, 1])
def test_one_rank_evaluates_an_average_and_restores_the_weights(evaluator, update_in_backward):
    def loop(trainer):
        average = torch.optim.swa_utils.AveragedModel(trainer.model)
        for _ in range(3):
            trainer.train(2)
            if evaluator == RANK:
                average.update_parameters(trainer.model)
                weights = trainer.weights()
                trainer.model.load_state_dict(average.module.state_dict())
                trainer.note(trainer.evaluate())
                trainer.model.load_state_dict(weights)
        trainer.train(1)

    follows(loop, update_in_backward=update_in_backward)


@pytest.mark.parametrize("model", [Convolutional, Transformer])
@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))],
    ids=["copy", "pickle"],
)
def test_a_copy_of_the_model_is_a_plain_one_of_its_own(duplicate, model):
    def loop(trainer):
        trainer.train(2)
        if RANK == 0:
            twin = Trainer(lambda: duplicate(trainer.model))
            assert type(twin.model) is model
            assert {type(value) for value in twin.model.parameters()} == {torch.nn.Parameter}
            twin.train(2)
            trainer.note(twin.weights())
        trainer.train(2)

    follows(loop, model)


def test_a_pickled_model_does_not_need_starkv():
    trainer = StarKV(Convolutional).start()
    trainer.train(1)
    assert b"starkv" not in pickle.dumps(trainer.model)


@pytest.mark.parametrize("name", SETUPS)
def test_finish_leaves_plain_pytorch_with_the_full_state(name):
    ours, ddp = follows(Trainer.train, *SETUPS[name])
    delay()
    ddp.train(1)
    ours.train(1)
    ours.finish()
    assert {type(value) for value in ours.model.parameters()} == {torch.nn.Parameter}
    assert type(ours.optimizer) is type(ddp.optimizer)
    assert not hasattr(ours.model, "no_sync")
    assert_same_optimizer_state(ours.optimizer.state_dict(), ddp.optimizer.state_dict())

    expected = Trainer(*SETUPS[name])
    restore(expected, snapshot(ddp))
    for trainer in [ours, expected]:
        trainer.train(2 + RANK)  # each rank is on its own
    torch.testing.assert_close(ours.weights(), expected.weights(), rtol=1e-4, atol=1e-5)


def test_parallelizing_again_after_finish():
    def loop(trainer):
        trainer.train(3)
        if isinstance(trainer, StarKV):
            trainer.finish()
            trainer.start(update_in_backward=True)
        trainer.train(3)

    follows(loop, Transformer, ADAM)


def test_a_pickled_optimizer_has_its_state():
    def loop(trainer):
        trainer.train(2)
        trainer.note(pickle.loads(pickle.dumps(trainer.optimizer)).state_dict()["state"])
        trainer.train(1)

    follows(loop, optimizer=ADAM)
