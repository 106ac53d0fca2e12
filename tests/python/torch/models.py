"""Small classifiers. Each draws its own inputs, and is smooth, so that rounding stays small."""

import torch
from torch import nn

BATCH = 6
CLASSES = 11
FEATURES = 8
ROWS = 300


class OnFeatures(nn.Module):
    def inputs(self, random):
        return torch.randn(BATCH, FEATURES, generator=random).to(next(self.parameters()).dtype)


class MLP(OnFeatures):
    def __init__(self, width=16):
        super().__init__()
        self.first = nn.Linear(FEATURES, width)
        self.middle = nn.Linear(width, width)
        self.last = nn.Linear(width, CLASSES)

    def forward(self, x):
        return self.last(self.middle(self.first(x).tanh()).tanh())


def wide_mlp():
    """Its middle layer is cut into slices, so both ranks own a part of it."""
    return MLP(width=400)


def bfloat16_mlp():
    return MLP().bfloat16()


class Detour(MLP):
    """Uses its middle layer only while `takes_detour` is set."""

    takes_detour = True

    def forward(self, x):
        x = self.first(x).tanh()
        return self.last(self.middle(x).tanh() if self.takes_detour else x)


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 4, 3, bias=False),
            nn.BatchNorm2d(4),
            nn.GELU(),
            nn.Conv2d(4, 5, 2, bias=False),
            nn.BatchNorm2d(5, momentum=None),  # averages by its integer count of batches
            nn.Flatten(),
            nn.Linear(5 * 3 * 3, CLASSES),
        )

    def inputs(self, random):
        return torch.randn(BATCH, 3, 6, 6, generator=random)

    def forward(self, x):
        return self.layers(x)


def channels_last():
    return Convolutional().to(memory_format=torch.channels_last)


class Transformer(nn.Module):
    LENGTH = 5

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(CLASSES, FEATURES)
        self.positions = nn.Parameter(torch.randn(self.LENGTH, FEATURES) / 10)
        self.attention = nn.MultiheadAttention(FEATURES, 2, batch_first=True)
        self.block = nn.TransformerEncoderLayer(FEATURES, 2, 16, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(FEATURES, CLASSES, bias=False)
        self.head.weight = self.embedding.weight
        self.register_buffer("mask", torch.ones(self.LENGTH, self.LENGTH).triu(1).bool())

    def inputs(self, random):
        return torch.randint(CLASSES, (BATCH, self.LENGTH), generator=random)

    def forward(self, tokens):
        x = self.embedding(tokens) + self.positions
        x = x + self.attention(x, x, x, attn_mask=self.mask)[0]
        return self.head(self.block(x, self.mask))


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(ROWS, FEATURES, padding_idx=0, sparse=True)
        self.bags = nn.EmbeddingBag(ROWS, FEATURES, mode="sum", sparse=True)
        self.last = nn.Linear(FEATURES, CLASSES)

    def inputs(self, random):
        """Small ids repeat within a batch and between ranks, and some large ones never come."""
        return (ROWS * torch.rand(BATCH, 4, generator=random) ** 4).long()

    def forward(self, ids):
        return self.last((self.words(ids).mean(dim=1) + self.bags(ids) / 4).tanh())

    def tables(self):
        return [self.words.weight, self.bags.weight]
