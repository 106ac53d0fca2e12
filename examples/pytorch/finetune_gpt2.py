"""Fine-tunes GPT-2 on a text file, with StarKV or with DistributedDataParallel.

    mpirun -n 2 python finetune_gpt2.py --text book.txt
    mpirun -n 2 python finetune_gpt2.py --text book.txt --ddp

Both ways take the same batches and give the same losses, to rounding.
"""

import argparse
import math
import secrets
import sys
import time
import zlib
from pathlib import Path

import starkv
import starkv.torch
import torch
import transformers

WARM_UP_STEPS = 2  # are left out of the step time


def parse_settings() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Fine-tunes GPT-2 on a text file.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    option = parser.add_argument
    option("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    option("--text", type=Path, default="/usr/share/common-licenses/GPL-3", help="in UTF-8")
    option("--steps", type=int, default=30, help="training steps")
    option("--batch", type=int, default=4, help="sequences on each rank")
    option("--length", type=int, default=64, help="tokens in a sequence")
    option("--learning-rate", type=float, default=5e-5, help="at first; it falls to 0")
    option("--seed", type=int, default=1, help="of the batches and of dropout")
    option("--save", metavar="FOLDER", help="write the tuned model there")
    way = parser.add_mutually_exclusive_group().add_argument
    way("--update-in-backward", action="store_true", help="StarKV's faster form")
    way("--ddp", action="store_true", help="use DistributedDataParallel in place of StarKV")
    settings = parser.parse_args()
    if settings.steps < 1 or settings.batch < 1 or settings.length < 2:
        parser.error("--steps and --batch must be at least 1, and --length at least 2")
    return settings


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path}: {error}. Name a UTF-8 file with --text.")


def start_gloo() -> None:
    """mpirun gives PyTorch no address, so the ranks meet in a file in the working folder."""
    number = torch.tensor([secrets.randbits(62)])
    with starkv.create("dist_sync") as store:
        store.broadcast("rendezvous", number, out=number)
        store.wait()
    torch.distributed.init_process_group(
        "gloo",
        init_method=f"file://{Path.cwd()}/.rendezvous-{int(number)}",
        rank=starkv.rank(),
        world_size=starkv.num_workers(),
    )


def checksum(model: torch.nn.Module) -> int:
    crc = 0
    for parameter in model.parameters():
        crc = zlib.crc32(parameter.detach().numpy().tobytes(), crc)
    return crc


def main() -> None:
    settings = parse_settings()
    text = read_text(settings.text)
    rank, ranks = starkv.rank(), starkv.num_workers()

    tokenizer = transformers.AutoTokenizer.from_pretrained(settings.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(settings.model).float().train()
    if settings.length > model.config.max_position_embeddings:
        sys.exit(f"--length must be at most {model.config.max_position_embeddings} for this model")

    # The first batch of the text is held out, to measure the loss on.
    tokens = torch.tensor(tokenizer(text, verbose=False)["input_ids"])
    count = len(tokens) // settings.length
    if count <= settings.batch:
        sys.exit(f"{settings.text} has {len(tokens)} tokens, too few for this --batch and --length")
    sequences = tokens[: count * settings.length].view(count, settings.length)
    held_out, sequences = sequences[: settings.batch], sequences[settings.batch :]

    optimizer = torch.optim.AdamW(model.parameters(), lr=settings.learning_rate)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, settings.steps)

    if settings.ddp:
        start_gloo()
        network = torch.nn.parallel.DistributedDataParallel(model)
    else:
        network, optimizer = starkv.torch.parallelize(
            model, optimizer, update_in_backward=settings.update_in_backward
        )

    # All ranks draw the same global batch and take their own part of it, with their own dropout.
    sampler = torch.Generator().manual_seed(settings.seed)
    torch.manual_seed(settings.seed + 1 + rank)
    step_starts = []
    for step in range(settings.steps):
        step_starts.append(time.perf_counter())
        chosen = torch.randint(len(sequences), (ranks, settings.batch), generator=sampler)
        batch = sequences[chosen[rank]]
        optimizer.zero_grad()
        loss = network(input_ids=batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        scheduler.step()
        if rank == 0:
            print(f"step {step + 1}/{settings.steps}: loss {loss.item():.4f}", flush=True)
    starkv.wait_all()  # only for the timing: reading a parameter waits for its update anyway
    timed = step_starts[WARM_UP_STEPS:]
    step_ms = (time.perf_counter() - timed[0]) * 1e3 / len(timed) if timed else math.nan

    if rank == 0:
        with torch.no_grad():
            loss = model.eval()(input_ids=held_out, labels=held_out).loss
        if settings.save:
            model.save_pretrained(settings.save)
            tokenizer.save_pretrained(settings.save)
        print(f"loss={loss.item():.5f} step_ms={step_ms:.1f} checksum={checksum(model):08x}")

    if settings.ddp:
        torch.distributed.destroy_process_group()
    else:
        starkv.torch.finish(model)


if __name__ == "__main__":
    main()
