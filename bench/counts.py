"""The benchmarks' options that take a count."""

import argparse


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_counts(parser: argparse.ArgumentParser, **counts: tuple[int, str]) -> None:
    """Adds an option for each keyword, from its default and its meaning."""
    for name, (default, meaning) in counts.items():
        parser.add_argument(
            f"--{name}",
            type=positive_integer,
            default=default,
            metavar="N",
            help=f"{meaning} (default: %(default)s)",
        )
