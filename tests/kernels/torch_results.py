"""Writes the weights that torch.optim reaches, which test_torch.c expects of a store.

    python tests/kernels/torch_results.py >tests/kernels/torch_results.txt

Both files define the same variants, first weights, gradients and learning rates.
"""

import torch
from torch.optim import SGD, Adagrad, Adam, AdamW, RMSprop

ROWS, WIDTH, STEPS = 4, 5, 300


class Ftrl(torch.optim.Optimizer):
    """torch.optim has none. This is the formula of starkv/optimizer.h."""

    def __init__(self, parameters, lr, l1=0.01, beta=1.0, weight_decay=0.0):
        super().__init__(parameters, {"lr": lr})
        self.l1, self.beta, self.l2 = l1, beta, weight_decay

    def step(self):
        (w,), rate = self.param_groups[0]["params"], self.param_groups[0]["lr"]
        z, n = (self.state[w].setdefault(name, torch.zeros_like(w)) for name in "zn")
        z += w.grad - ((n + w.grad**2).sqrt() - n.sqrt()) / rate * w
        n += w.grad**2
        shrunk = -(z - z.sign() * self.l1) / ((self.beta + n.sqrt()) / rate + self.l2)
        w.copy_(torch.where(z.abs() <= self.l1, 0, shrunk))


VARIANTS = {
    "sgd": (SGD, {}),
    "sgd_momentum": (SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    "sgd_nesterov": (SGD, {"momentum": 0.8, "weight_decay": 0.1, "nesterov": True}),
    "adam": (Adam, {}),
    "adam_tuned": (Adam, {"betas": (0.7, 0.95), "eps": 0.01, "weight_decay": 0.1}),
    "adamw": (AdamW, {}),
    "adamw_tuned": (AdamW, {"betas": (0.7, 0.95), "eps": 0.01, "weight_decay": 0.5}),
    "adagrad": (Adagrad, {}),
    "adagrad_tuned": (Adagrad, {"eps": 0.01, "weight_decay": 0.1}),
    "rmsprop": (RMSprop, {}),
    "rmsprop_momentum": (RMSprop, {"momentum": 0.5, "alpha": 0.9, "eps": 0.01}),
    "rmsprop_centered": (RMSprop, {"centered": True, "weight_decay": 0.1}),
    "rmsprop_both": (RMSprop, {"centered": True, "momentum": 0.5, "alpha": 0.9}),
    "ftrl": (Ftrl, {}),
    "ftrl_tuned": (Ftrl, {"l1": 100.0, "beta": 0.5, "weight_decay": 20.0}),
}


def scrambled(number):
    return (number * number * 2654435761 + number * 40503) % 2**32 >> 16


def table(dtype, element):
    return torch.tensor([element(i) for i in range(ROWS * WIDTH)], dtype=dtype).view(ROWS, WIDTH)


def train(make, options, is_lazy, dtype):
    weights = table(dtype, lambda i: (i - 9) / 8)
    optimizer = make([weights], lr=1, **options)

    def arrays():
        state = optimizer.state[weights]
        return {"weights": weights} | {name: state[name] for name in state if name != "step"}

    for step in range(STEPS):
        listed = 1 + scrambled(step) % (2**ROWS - 1)
        absent = [row for row in range(ROWS) if not listed >> row & 1]
        first = step * ROWS * WIDTH
        weights.grad = table(dtype, lambda i, first=first: (scrambled(first + i) % 201 - 90) / 64)
        weights.grad[absent] = 0
        optimizer.param_groups[0]["lr"] = 0.004 * (1 + step // 7 % 5)
        before = {name: array[absent] for name, array in arrays().items()}
        optimizer.step()
        if is_lazy:
            for name, array in arrays().items():
                array[absent] = before.get(name, 0)
    return weights.flatten().tolist()


print(f"# Written by torch_results.py with PyTorch {torch.__version__.split('+')[0]}.")
for variant, (make, options) in VARIANTS.items():
    for mode in ("dense", "lazy"):
        for name, digits in (("float32", 8), ("float64", 15)):
            results = train(make, options, mode == "lazy", getattr(torch, name))
            print(variant, mode, name, *(f"{weight:.{digits}g}" for weight in results))
