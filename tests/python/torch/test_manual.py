"""The code in docs/pytorch.md."""

import re

import pytest
import starkv.torch
import torch
from job import RANK, SOURCE
from trainers import EXACTLY, assert_replicas_are_equal, assert_same_optimizer_state


@pytest.mark.usefixtures("gloo")
def test_the_manual(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (code,) = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/pytorch.md").read_text(), re.S)
    names = {}
    torch.manual_seed(RANK)
    exec(code, names)
    model, (inputs, targets) = names["model"], names["data"].tensors
    starkv.torch.finish(model)
    assert torch.nn.functional.mse_loss(model(inputs), targets) < targets.var() / 4
    assert_replicas_are_equal(model.state_dict())
    saved = torch.load("run.pt")
    torch.testing.assert_close(saved["model"], model.state_dict(), **EXACTLY)
    assert_same_optimizer_state(saved["optimizer"], names["optimizer"].state_dict(), EXACTLY)
