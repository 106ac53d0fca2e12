"""What training loops do around backward and step."""

import contextlib

import pytest
import torch
from job import RANK, delay
from models import MLP, Convolutional, Detour, Sparse, Transformer
from torch.utils.checkpoint import checkpoint
from trainers import (
    ADAM,
    NOT_ON_STORE,
    SGD,
    ByHand,
    StarKV,
    assert_same_weights,
    both_forms,
    follows,
    optimizing,
)

pytestmark = pytest.mark.usefixtures("gloo")

each_kind = pytest.mark.parametrize(
    "model, optimizer",
    [(MLP, ADAM), (MLP, NOT_ON_STORE), (Sparse, optimizing(torch.optim.SGD, lr=0.2))],
    ids=["sharded", "averaged", "sparse"],
)


@both_forms
@each_kind
def test_no_sync(model, optimizer, update_in_backward):
    def loop(trainer):
        for step in range(4):
            trainer.optimizer.zero_grad()
            with trainer.no_sync():
                for _ in range(step + RANK):  # nothing travels, so the counts may differ
                    trainer.backward()
            trainer.backward()
            trainer.update()

    follows(loop, model, optimizer, update_in_backward=update_in_backward)


@both_forms
@pytest.mark.parametrize("optimizer", [ADAM, NOT_ON_STORE], ids=["sharded", "averaged"])
def test_a_parameter_that_is_used_only_under_no_sync(optimizer, update_in_backward):
    def loop(trainer):
        for _ in range(3):
            trainer.optimizer.zero_grad()
            trainer.model.takes_detour = True
            with trainer.no_sync():
                trainer.backward()
            trainer.model.takes_detour = False
            trainer.backward()
            trainer.update()

    follows(loop, Detour, optimizer, oracle=ByHand, update_in_backward=update_in_backward)


def test_no_sync_ends_with_an_exception():
    def loop(trainer):
        with contextlib.suppress(KeyError), trainer.no_sync():
            raise KeyError
        trainer.train()

    follows(loop, optimizer=NOT_ON_STORE)


@each_kind
def test_several_backward_passes_without_no_sync(model, optimizer):
    def loop(trainer):
        for passes in [2, 1, 3]:
            trainer.optimizer.zero_grad()
            delay()
            for _ in range(passes):
                trainer.backward()
            trainer.update()

    follows(loop, model, optimizer)


@both_forms
def test_two_forward_passes_for_one_backward(update_in_backward):
    def loop(trainer):
        for _ in range(3):
            trainer.optimizer.zero_grad()
            trainer.backward(trainer.loss() + trainer.loss())
            trainer.update()

    follows(loop, oracle=ByHand, update_in_backward=update_in_backward)


@each_kind
@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize("owner", ["model", "optimizer"])
def test_skipped_batches(owner, set_to_none, model, optimizer):
    def loop(trainer):
        for skipped in [True, False, True, True, False]:
            trainer.backward()
            if not skipped:
                trainer.update()
            getattr(trainer, owner).zero_grad(set_to_none)

    follows(loop, model, optimizer)


def test_a_step_after_the_gradients_were_dropped():
    def loop(trainer):
        trainer.train(2)
        trainer.backward()
        trainer.model.zero_grad()
        trainer.update()
        trainer.train(2)

    follows(loop, optimizer=ADAM)


@both_forms
@pytest.mark.parametrize("zeroing", ["optimizer", "model", "data", "never"])
def test_gradients_that_are_kept(zeroing, update_in_backward):
    """A rank that overwrote a gradient too soon would send zeros, or the next one."""

    def loop(trainer):
        for late in [0, 1, 1]:
            delay(late)
            trainer.backward()
            trainer.update()
            if zeroing == "data":
                for parameter in trainer.model.parameters():
                    parameter.grad.data.zero_()
            elif zeroing != "never":
                getattr(trainer, zeroing).zero_grad(set_to_none=False)

    follows(loop, update_in_backward=update_in_backward)


@both_forms
def test_a_zeroed_gradient_of_an_unused_parameter_still_counts(update_in_backward):
    def loop(trainer):
        for takes_detour in [True, False, False]:
            trainer.model.takes_detour = takes_detour
            trainer.optimizer.zero_grad(set_to_none=False)
            trainer.backward()
            trainer.update()

    follows(loop, Detour, oracle=ByHand, update_in_backward=update_in_backward)


@both_forms
def test_a_sharded_gradient_is_the_ranks_own_and_can_be_read(update_in_backward):
    def loop(trainer):
        for _ in range(3):
            trainer.model.zero_grad()
            trainer.backward()
            gradients = [parameter.grad for parameter in trainer.model.parameters()]
            trainer.note([(value.norm(), value.data, value.numpy().max()) for value in gradients])
            trainer.update()

    follows(loop, oracle=ByHand, update_in_backward=update_in_backward)


@both_forms
@pytest.mark.parametrize("model", [Convolutional, Transformer])
@pytest.mark.parametrize("ranks", [(0, 1), (0,), (1,)], ids=["all", "first", "second"])
def test_evaluation_between_steps(ranks, model, update_in_backward):
    def loop(trainer):
        for mode in [torch.no_grad, torch.inference_mode, torch.enable_grad]:
            trainer.train(1)
            if RANK in ranks:
                outputs = trainer.evaluate(mode).detach()
                # Whether rank 1 has rank 0's statistics at this point is left open.
                trainer.note(outputs.tolist() if RANK == 0 or model is Transformer else [])
        trainer.train(1)

    follows(loop, model, update_in_backward=update_in_backward)


def test_evaluation_on_rank_1_uses_the_buffers_of_rank_0():
    def loop(trainer):
        trainer.train(3)
        with torch.no_grad():
            trainer.note(trainer.network.eval()(trainer.batch()[0]))

    follows(loop, Convolutional)


def test_evaluation_between_backward_and_step_sees_the_old_weights():
    def loop(trainer):
        for _ in range(2):
            trainer.model.zero_grad()
            trainer.backward()
            delay(RANK)
            trainer.note(trainer.evaluate())
            trainer.update()

    follows(loop)


@both_forms
def test_data_loader_workers(update_in_backward):
    def loop(trainer):
        data = torch.randn(18, 8, generator=torch.Generator().manual_seed(RANK))
        loader = torch.utils.data.DataLoader(
            data, 6, num_workers=2 if isinstance(trainer, StarKV) else 0
        )
        for _ in range(2):  # the second epoch's workers start while an update is outstanding
            for inputs in loader:
                trainer.model.zero_grad()
                delay()
                trainer.backward(trainer.network(inputs).square().mean())
                trainer.update()

    follows(loop, update_in_backward=update_in_backward)


@both_forms
@pytest.mark.parametrize("optimizer", [SGD, NOT_ON_STORE], ids=["sharded", "averaged"])
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing(use_reentrant, optimizer, update_in_backward):
    class Checkpointed(MLP):
        def forward(self, x):
            x = self.first(x).tanh()
            for layer in [self.middle, self.last]:
                x = checkpoint(layer, x.tanh(), use_reentrant=use_reentrant)
            return x

    follows(model=Checkpointed, optimizer=optimizer, update_in_backward=update_in_backward)


@both_forms
def test_a_gradient_penalty(update_in_backward):
    def loop(trainer):
        for _ in range(3):
            trainer.model.zero_grad()
            inputs, random = trainer.batch()
            loss = trainer.loss_of(trainer.network(inputs.requires_grad_()), random)
            # Neither of these is a gradient to send.
            slopes = torch.autograd.grad(
                loss, [inputs, trainer.model.middle.weight], create_graph=True
            )
            trainer.backward(loss + sum(slope.square().sum() for slope in slopes))
            trainer.update()

    follows(loop, oracle=ByHand, update_in_backward=update_in_backward)


@both_forms
def test_a_hook_that_changes_a_gradient_before_it_is_sent(update_in_backward):
    def loop(trainer):
        trainer.model.middle.weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))
        trainer.train()

    follows(loop, update_in_backward=update_in_backward)


@both_forms
def test_two_models_that_train_in_turns(update_in_backward):
    pairs = [
        (
            StarKV(model, optimizer).start(update_in_backward=update_in_backward),
            ByHand(model, optimizer).start(),
        )
        for model, optimizer in [(MLP, SGD), (MLP, ADAM)]
    ]
    for _ in range(3):
        for side in zip(*pairs):
            for trainer in side:
                trainer.model.zero_grad()
            side[0].backward(sum(trainer.loss() for trainer in side))
            for trainer in side:
                trainer.update()
    for ours, oracle in pairs:
        assert_same_weights(ours, oracle)
