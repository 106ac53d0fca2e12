"""What cannot work gets an error that says what to write instead, and training can go on."""

import pytest
import starkv
import starkv.torch
import torch
from job import RANK
from models import MLP, Sparse
from torch.utils.checkpoint import checkpoint
from trainers import ADAM, SGD, ByHand, StarKV, Trainer, both_forms, follows, optimizing

pytestmark = pytest.mark.usefixtures("gloo")


def clip_norm(model, _optimizer):
    torch.nn.utils.clip_grad_norm_(model.parameters(), 0.01)


def clip_value(model, _optimizer):
    torch.nn.utils.clip_grad_value_(model.parameters(), 0.01, foreach=True)


def scale(model, _optimizer):
    model.last.weight.grad /= 2


def scale_data(model, _optimizer):
    model.last.weight.grad.data.mul_(0.5)


def replace(model, _optimizer):
    model.last.weight.grad = model.last.weight.grad / 2


def replace_data(model, _optimizer):
    model.last.weight.grad.data = model.last.weight.grad / 2


def mask_a_row(model, _optimizer):
    model.last.weight.grad[3] = 0


def zero_one(model, _optimizer):
    model.last.weight.grad.zero_()


def drop_one(model, _optimizer):
    model.last.weight.grad = None


def unscale(_model, optimizer):
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.ones(()))
    scaler.unscale_(optimizer)


CHANGES = [
    clip_norm,
    clip_value,
    scale,
    scale_data,
    replace,
    replace_data,
    mask_a_row,
    zero_one,
    drop_one,
    unscale,
]


def assert_is_refused(change, trainer):
    trainer.model.zero_grad()
    trainer.backward()
    with pytest.raises(starkv.Error) as refusal:
        change(trainer.model, trainer.optimizer)
        trainer.update()
    assert "starkv.torch.clip_grad_norm_" in str(refusal.value)
    assert "update_on_store=False" in str(refusal.value)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_gradient_is_refused_and_its_batch_can_be_skipped(change):
    def loop(trainer):
        trainer.train(2)
        if isinstance(trainer, StarKV):
            assert_is_refused(change, trainer)
        else:
            trainer.batch()
        trainer.train(2)

    follows(loop)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_gradient_is_refused_with_update_in_backward(change):
    assert_is_refused(change, StarKV().start(update_in_backward=True))


def test_a_changed_sparse_gradient_is_refused():
    trainer = StarKV(Sparse, optimizing(torch.optim.SGD, lr=0.1)).start()
    assert "words.weight" in trainer.sharded()
    assert_is_refused(lambda model, _: model.words.weight.grad.mul_(2), trainer)


@pytest.mark.parametrize("change", CHANGES)
def test_the_advice_works(change):
    def loop(trainer):
        for _ in range(3):
            trainer.model.zero_grad()
            trainer.backward()
            change(trainer.model, trainer.optimizer)
            trainer.update()

    follows(
        loop, optimizer=optimizing(torch.optim.SGD, lr=0.1, weight_decay=0.1), update_on_store=False
    )


def test_update_in_backward_refuses_a_second_backward():
    trainer = StarKV().start(update_in_backward=True)
    trainer.backward()
    with pytest.raises(starkv.Error, match="no_sync"):
        trainer.backward()
        trainer.update()


def test_update_in_backward_refuses_to_skip_a_batch():
    trainer = StarKV().start(update_in_backward=True)
    trainer.backward()
    with pytest.raises(starkv.Error, match="update_in_backward"):
        trainer.optimizer.zero_grad()
        trainer.train(1)


def test_update_in_backward_refuses_to_clip():
    trainer = StarKV().start(update_in_backward=True)
    trainer.backward()
    with pytest.raises(starkv.Error, match="update_in_backward"):
        trainer.clip(0.1)


def test_update_in_backward_refuses_a_rate_that_comes_too_late():
    trainer = StarKV().start(update_in_backward=True)
    trainer.backward()
    trainer.optimizer.param_groups[0]["lr"] /= 2
    with pytest.raises(starkv.Error, match="update_in_backward"):
        trainer.update()


@both_forms
def test_training_goes_on_after_a_backward_that_failed_at_its_start(update_in_backward):
    def fail(_gradient):
        raise MemoryError

    def loop(trainer):
        trainer.train(1)
        loss = trainer.loss()
        loss.register_hook(fail)
        with pytest.raises(MemoryError):
            loss.backward()
        trainer.train(2)

    follows(loop, oracle=ByHand, update_in_backward=update_in_backward)


def test_a_batch_can_be_skipped_after_a_backward_that_failed_halfway():
    def fail(_gradient):
        raise MemoryError

    def loop(trainer):
        trainer.train(1)
        trainer.model.zero_grad()
        with trainer.model.first.weight.register_hook(fail), pytest.raises(MemoryError):
            trainer.backward()
        trainer.train(2)

    follows(loop, oracle=ByHand)


def test_a_model_is_parallelized_only_once():
    def loop(trainer):
        if isinstance(trainer, StarKV):
            with pytest.raises(starkv.Error, match="already"):
                starkv.torch.parallelize(trainer.model, SGD(trainer.model))
        trainer.train()

    follows(loop)


@pytest.mark.parametrize("function", ["finish", "priorities", "sharded"])
def test_a_plain_model_is_named_as_such(function):
    with pytest.raises(starkv.Error, match="parallelize"):
        getattr(starkv.torch, function)(MLP())


@pytest.mark.parametrize("option", ["compression", "store"])
def test_a_bad_option_leaves_the_model_as_it_was(option):
    def try_it(trainer):
        with pytest.raises(starkv.Error, match="nonsense"):
            starkv.torch.parallelize(trainer.model, trainer.optimizer, **{option: "nonsense"})

    follows(before=try_it)


def test_models_that_differ_between_the_ranks():
    trainer = Trainer(lambda: MLP(width=16 + RANK))
    with pytest.raises(starkv.Error, match=r"(first|middle|last)\.(weight|bias)"):
        starkv.torch.parallelize(trainer.model, trainer.optimizer)
    trainer.train(1)
    follows()


def test_another_optimizer_for_sharded_parameters():
    def loop(trainer):
        trainer.train(2)
        trainer.optimizer = ADAM(trainer.model)
        if isinstance(trainer, StarKV):
            with pytest.raises(starkv.Error, match=r"first\.weight.*finish"):
                trainer.optimizer.step()
            trainer.finish()
            trainer.start()
        trainer.train(2)

    follows(loop)


def test_an_optimizer_may_wrap_the_one_that_was_given():
    class Wrapper(torch.optim.Optimizer):
        def __init__(self, inner):
            super().__init__(inner.param_groups, {})
            self.inner = inner

        def step(self):
            self.inner.step()

    def loop(trainer):
        trainer.optimizer = Wrapper(trainer.optimizer)
        trainer.train(2)

    follows(loop)


def test_a_parameter_that_joins_the_model_later():
    trainer = StarKV().start()
    trainer.train(1)
    trainer.model.last = MLP().last
    trainer.optimizer.add_param_group({"params": trainer.model.last.parameters()})
    with pytest.raises(starkv.Error, match=r"last\.weight joined.*finish"):
        trainer.train(1)


def test_update_in_backward_refuses_to_recompute_with_an_updated_weight():
    class Reused(MLP):
        def segment(self, x):
            return (self.first(x) @ self.middle.weight.detach()).tanh()

        def forward(self, x):
            return self.last(self.middle(checkpoint(self.segment, x, use_reentrant=False)))

    follows(model=Reused)
    trainer = StarKV(Reused).start(update_in_backward=True)
    with pytest.raises(starkv.Error, match=r"middle\.weight.*update_in_backward"):
        trainer.backward()
