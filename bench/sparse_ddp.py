"""The workload of `starkv bench sparse` on PyTorch's DistributedDataParallel, over Gloo.

Start one process for each rank, with RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT set, as
`tools/testhosts HOSTS RATE each` does. Without them it runs alone, with no communication.
"""

import argparse
import json
import os
import statistics
import sys
import time

import numpy as np
import torch
from counts import add_counts

WARM_UP_STEPS = 3
LEARNING_RATE = 0.01
ZIPF_EXPONENT = 1.1
SCATTER = 2654435761


class Trainer:
    """One rank's copy of the table, and its stream of batches."""

    def __init__(self, settings: argparse.Namespace, rank: int, ranks: int) -> None:
        self.settings = settings
        self.ranks = ranks
        self.random = np.random.default_rng(rank + 1)
        torch.manual_seed(1)
        self.table: torch.nn.Module
        if settings.layer == "bag":
            self.table = torch.nn.EmbeddingBag(
                settings.rows, settings.width, mode="sum", sparse=True
            )
        else:
            self.table = torch.nn.Embedding(settings.rows, settings.width, sparse=True)
        self.model = self.table
        if ranks > 1:
            self.model = torch.nn.parallel.DistributedDataParallel(self.table)
        self.optimizer = torch.optim.Adagrad(self.model.parameters(), lr=LEARNING_RATE)

    def draw_batches(self, count: int) -> torch.Tensor:
        shape = (count, self.settings.batch, self.settings.ids)
        draws = self.random.zipf(ZIPF_EXPONENT, shape).astype(np.uint64)
        ids = draws * np.uint64(SCATTER) % np.uint64(self.settings.rows)
        return torch.from_numpy(ids.astype(np.int64))

    def loss(self, model: torch.nn.Module, ids: torch.Tensor) -> torch.Tensor:
        sums: torch.Tensor
        if self.settings.layer == "bag":
            sums = model(ids)
        elif self.settings.layer == "embedding":
            sums = model(ids).sum(dim=1)
        else:
            distinct_ids, positions = torch.unique(ids, return_inverse=True)
            sums = torch.nn.functional.embedding_bag(positions, model(distinct_ids), mode="sum")
        return sums.square().sum() / len(ids)

    def evaluate(self, ids: torch.Tensor) -> float:
        with torch.no_grad():
            return float(self.loss(self.table, ids))

    def train(self, batches: torch.Tensor) -> float:
        """Returns the mean time of a step, in milliseconds, on the slowest rank."""
        start = time.perf_counter()
        for ids in batches:
            self.optimizer.zero_grad()
            torch.autograd.backward(self.loss(self.model, ids))
            self.optimizer.step()
        step_ms = torch.tensor((time.perf_counter() - start) * 1e3 / len(batches))
        if self.ranks > 1:
            torch.distributed.all_reduce(step_ms, torch.distributed.ReduceOp.MAX)
        return float(step_ms)


def parse_settings() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add_counts(
        parser,
        rows=(1_000_000, "rows of the table"),
        width=(16, "float32 elements in a row"),
        batch=(1000, "examples on each rank"),
        ids=(39, "ids in an example"),
        steps=(30, "timed steps in a run, after the warm-up"),
        rounds=(5, "runs"),
    )
    parser.add_argument(
        "--layer",
        choices=["bag", "embedding", "unique"],
        default="unique",
        help="EmbeddingBag, Embedding, or Embedding on the batch's distinct ids, the fastest",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser.parse_args()


def measure(trainer: Trainer) -> dict[str, object]:
    settings = trainer.settings
    first_batches = trainer.draw_batches(1)
    first_loss = trainer.evaluate(first_batches[0])
    trainer.train(first_batches)

    round_ms = []
    for _ in range(settings.rounds):
        batches = trainer.draw_batches(WARM_UP_STEPS + settings.steps)
        trainer.train(batches[:WARM_UP_STEPS])
        round_ms.append(trainer.train(batches[WARM_UP_STEPS:]))

    last_loss = trainer.evaluate(first_batches[0])
    if not last_loss < first_loss:
        sys.exit(f"sparse_ddp.py: the loss did not fall: from {first_loss} to {last_loss}")
    return {
        "torch": str(torch.__version__),
        "ranks": trainer.ranks,
        **{name: value for name, value in vars(settings).items() if name != "json"},
        "step_ms": round(statistics.median(round_ms), 3),
        "step_spread_ms": round(max(round_ms) - min(round_ms), 3),
        "distinct_rows": len(np.unique(first_batches.numpy())),
        "first_loss": round(first_loss, 3),
        "last_loss": round(last_loss, 3),
    }


def main() -> None:
    settings = parse_settings()
    rank = int(os.environ.get("RANK", "0"))
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    torch.set_num_threads(1)
    torch.sparse.check_sparse_tensor_invariants.disable()
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
    results = measure(Trainer(settings, rank, ranks))
    if ranks > 1:
        torch.distributed.destroy_process_group()
    if rank == 0 and settings.json:
        print(json.dumps(results))
    elif rank == 0:
        for name, value in results.items():
            print(f"{name:21} {value}")


if __name__ == "__main__":
    main()
