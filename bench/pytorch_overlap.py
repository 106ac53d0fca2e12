"""The workload of `starkv bench overlap` in PyTorch, on StarKV and on DistributedDataParallel.

Start it with mpirun, as bench/pytorch does; that script's --help lists the modes. A round runs each
mode once, from the same first weights. A run's time is the mean of its steps on the slowest rank,
from a moment with nothing outstanding until the last step's updates have arrived.
"""

import argparse
import gc
import json
import math
import re
import statistics
import sys
import time
import zlib
from pathlib import Path
from typing import Any, Optional

import starkv
import starkv.torch
import torch
import torch.distributed as dist
from counts import add_counts
from torch.nn.parallel import DistributedDataParallel

STARKV_MODES = ("starkv", "in_backward")
TUNED_DDP = re.compile(r"ddp_([1-9][0-9]*)mb(_static)?")
DEFAULT_MODES = "compute,starkv,in_backward,ddp,ddp_1mb,ddp_4mb,ddp_4mb_static,ddp_8mb,ddp_16mb"
WARM_UP_STEPS = 3  # StarKV learns its priorities in these, and DDP arranges its buckets
TOLERANCE = 1e-3  # of the distance that training moves the weights

Series = dict[str, list[float]]  # a value for each round


class Workload:
    """Square linear layers, fitted to a fixed batch by SGD."""

    def __init__(self, settings: argparse.Namespace) -> None:
        depth, width = settings.layers, settings.width
        torch.manual_seed(0)
        self.layers = [torch.nn.Linear(width, width, bias=False) for _ in range(depth)]
        # Weights near the identity keep activations and gradients near 1 at any depth.
        noise = 0.5 / math.sqrt(width * depth)
        with torch.no_grad():
            for layer in self.layers:
                layer.weight.uniform_(-noise, noise).diagonal().add_(1)
        self.model = torch.nn.Sequential(*self.layers)
        self.network: torch.nn.Module = self.model  # what a step calls
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1 / depth)
        torch.manual_seed(starkv.rank() + 1)
        self.inputs, self.targets = torch.empty(2, settings.batch, width).uniform_(-1, 1)

    def parallelize(self, mode: str) -> None:
        if mode in STARKV_MODES:
            starkv.torch.parallelize(
                self.model, self.optimizer, update_in_backward=mode == "in_backward"
            )
        elif mode == "ddp":
            self.network = DistributedDataParallel(self.model)
        elif tuned := TUNED_DDP.fullmatch(mode):
            self.network = DistributedDataParallel(
                self.model,
                bucket_cap_mb=int(tuned[1]),
                gradient_as_bucket_view=True,
                static_graph=bool(tuned[2]),
            )

    def loss(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(outputs, self.targets) / 2

    def train(self, steps: int) -> float:
        """Returns the mean time of a step, in milliseconds."""
        dist.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            self.optimizer.zero_grad()
            torch.autograd.backward(self.loss(self.network(self.inputs)))
            self.optimizer.step()
        for layer in self.layers:
            layer.weight[0, 0].item()  # waits for its update
        starkv.wait_all()
        return (time.perf_counter() - start) * 1e3 / steps

    def weights(self) -> torch.Tensor:
        return torch.stack([layer.weight.detach() for layer in self.layers])


def time_layers(workload: Workload) -> tuple[list[float], list[float]]:
    """Gives, in seconds, each layer's forward time and when in backward its gradient exists."""
    forward_ends, gradients_ready = [time.perf_counter()], []
    values = workload.inputs
    for layer in workload.layers:
        values = layer(values)
        forward_ends.append(time.perf_counter())
    hooks = [
        layer.weight.register_hook(lambda _: gradients_ready.append(time.perf_counter()))
        for layer in workload.layers
    ]
    workload.optimizer.zero_grad()
    torch.autograd.backward(workload.loss(values))
    for hook in hooks:
        hook.remove()
    return (
        [end - start for start, end in zip(forward_ends, forward_ends[1:])],
        [ready - forward_ends[-1] for ready in reversed(gradients_ready)],
    )


def link_bound_ms(workload: Workload, settings: argparse.Namespace) -> float:
    """Layers 0 to k cannot leave before gradient k exists, and once the last of them is back the
    forward pass has at least the layers from k on to go."""
    ranks = starkv.num_workers()
    transfer: float = 2 * (ranks - 1) / ranks * settings.width**2 * 32 / (settings.link_mbit * 1e6)
    steps = [time_layers(workload) for _ in range(settings.steps)]
    return 1e3 * max(
        statistics.median(ready[k] + sum(forward[k:]) for forward, ready in steps)
        + (k + 1) * transfer
        for k in range(settings.layers)
    )


def from_all_ranks(value: float) -> list[float]:
    values = torch.zeros(starkv.num_workers(), dtype=torch.float64)
    values[starkv.rank()] = value
    dist.all_reduce(values)
    return [float(item) for item in values]


class Benchmark:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings
        self.times: Series = {}
        self.first_weights = Workload(settings).weights()
        self.expected_weights: Optional[torch.Tensor] = None  # those of the first parallel run
        self.largest_difference = 0.0

    def check_weights(self, mode: str, weights: torch.Tensor) -> None:
        if len(set(from_all_ranks(zlib.crc32(weights.numpy().tobytes())))) > 1:
            sys.exit(f"pytorch_overlap.py: the ranks have different weights after a {mode} run")
        if self.expected_weights is None:
            self.expected_weights = weights
        distance = torch.dist(self.expected_weights, self.first_weights)
        difference = float(torch.dist(self.expected_weights, weights) / distance)
        if not difference <= TOLERANCE:
            sys.exit(
                f"pytorch_overlap.py: the weights after a {mode} run differ from the first run's "
                f"by {difference:.2g} of the distance that they moved"
            )
        self.largest_difference = max(self.largest_difference, difference)

    def record(self, name: str, ms: float) -> None:
        self.times.setdefault(name, []).append(max(from_all_ranks(ms)))

    def run_mode(self, mode: str) -> None:
        workload = Workload(self.settings)
        workload.parallelize(mode)
        gc.collect()  # the run before
        workload.train(WARM_UP_STEPS)
        step_ms = workload.train(self.settings.steps)
        self.record(mode, step_ms)
        if mode == "compute":
            self.record("bound", max(step_ms, link_bound_ms(workload, self.settings)))
        else:
            self.check_weights(mode, workload.weights())
        if mode in STARKV_MODES:
            starkv.torch.finish(workload.model)

    def run_round(self, number: int) -> None:
        """Each round starts one mode later, so that a drift in the machine's speed favours none."""
        modes = self.settings.modes
        for index in range(len(modes)):
            self.run_mode(modes[(number + index) % len(modes)])
        if starkv.rank() == 0:
            times = "".join(f"  {name} {ms[-1]:.1f}" for name, ms in self.times.items())
            print(f"round {number + 1}/{self.settings.rounds}:{times} ms", file=sys.stderr)

    def results(self) -> dict[str, Any]:
        times = dict(self.times)
        results: dict[str, Any] = {"torch": str(torch.__version__), "ranks": starkv.num_workers()}
        for name in ("layers", "width", "batch", "steps", "rounds", "link_mbit"):
            results[name] = getattr(self.settings, name)
        results.update({f"{name}_ms": summarise(ms) for name, ms in times.items()})

        if ddp_modes := [name for name in times if name.startswith("ddp")]:
            results["best_ddp"] = min(ddp_modes, key=lambda name: statistics.median(times[name]))
            times["best_ddp"] = times[results["best_ddp"]]
        for ours in STARKV_MODES:
            for above, below in [(ours, "bound"), ("best_ddp", ours), ("ddp", ours)]:
                if above in times and below in times:
                    ratios = [a / b for a, b in zip(times[above], times[below])]
                    results[f"{above}_over_{below}"] = summarise(ratios)
        results["weights_differ_by"] = float(f"{self.largest_difference:.2g}")
        return results


def summarise(values: list[float]) -> dict[str, Any]:
    rounds = [round(value, 3) for value in values]
    median = round(statistics.median(values), 3)
    return {"median": median, "least": min(rounds), "most": max(rounds), "rounds": rounds}


def print_table(results: dict[str, Any]) -> None:
    for name, value in results.items():
        if isinstance(value, dict):
            digits = 1 if name.endswith("_ms") else 2
            value = "{median:.{0}f} ({least:.{0}f} to {most:.{0}f})".format(digits, **value)
        print(f"{name:26} {value}")


def mode_list(text: str) -> list[str]:
    modes = list(dict.fromkeys(text.split(",")))
    for mode in modes:
        if mode not in ("compute", "ddp", *STARKV_MODES) and not TUNED_DDP.fullmatch(mode):
            raise argparse.ArgumentTypeError(f"there is no mode '{mode}'")
    return modes


def parse_settings() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_counts(
        parser,
        layers=(8, "layers"),
        width=(1024, "a layer has N x N float32 weights"),
        batch=(384, "rows on each rank"),
        steps=(30, "timed steps in a run, after the warm-up"),
        rounds=(5, "runs of each mode"),
    )
    parser.add_argument("--modes", type=mode_list, default=DEFAULT_MODES, help="with commas")
    parser.add_argument(
        "--link-mbit", type=float, required=True, help="the link's Mbit/s, for the bound"
    )
    parser.add_argument(
        "--rendezvous", type=Path, required=True, help="a new file that all ranks see, for Gloo"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    settings = parser.parse_args()
    if not settings.link_mbit > 0:
        parser.error("--link-mbit must be above 0")
    return settings


def main() -> None:
    settings = parse_settings()
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo",
        init_method=f"file://{settings.rendezvous.absolute()}",
        rank=starkv.rank(),
        world_size=starkv.num_workers(),
    )
    benchmark = Benchmark(settings)
    for number in range(settings.rounds):
        benchmark.run_round(number)
    dist.destroy_process_group()
    if starkv.rank() == 0 and settings.json:
        print(json.dumps(benchmark.results()))
    elif starkv.rank() == 0:
        print_table(benchmark.results())


if __name__ == "__main__":
    main()
