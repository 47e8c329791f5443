"""Answers one prompt, a token at a time: `python -m llm "Why is the sky blue?"`."""

import sys
import time
from collections.abc import Container
from itertools import islice, takewhile

import click
import numpy as np
from safetensors import SafetensorError
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import dslc
from llm.checkpoint import SMOL, Checkpoint, find
from llm.model import FORMATS, Model


def answer(
    model: Model, tokenizer: Tokenizer, prompt: list[int], most: int, stops: Container[int]
) -> list[float]:
    """Prints it as it comes, and returns when each token came."""
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in takewhile(lambda token: token not in stops, islice(model.generate(prompt), most)):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    return times


@click.command()
@click.argument("prompt")
@click.option("--model", "name", default=SMOL, show_default=True, help="A folder, or a name on the hub.")
@click.option("--format", type=click.Choice(list(FORMATS)), default="q8_0", show_default=True)
@click.option("--device", default="cpu", show_default=True, help="Any that `dslc devices` lists.")
@click.option("--tokens", "most", type=click.IntRange(1), default=256, show_default=True, help="At most.")
def main(prompt: str, name: str, format: str, device: str, most: int) -> None:
    """Answer PROMPT with a language model whose every operation is a dslc kernel."""
    try:
        checkpoint = Checkpoint(find(name))
        tokenizer = Tokenizer.from_str(checkpoint.text("tokenizer.json"))
        tokens = tokenizer.encode(checkpoint.as_chat(prompt.encode(errors="replace").decode())).ids
        context = min(len(tokens) + most, checkpoint.config.max_position_embeddings)
        model = Model(checkpoint, format, device, context)
        started = time.perf_counter()
        times = answer(model, tokenizer, tokens, most, np.atleast_1d(checkpoint.config.eos_token_id))
    except (OSError, ValueError, SafetensorError, dslc.Error) as error:
        raise click.ClickException(str(error)) from error
    if len(times) > 2:  # the first two may have waited for the compiler
        rate = (len(times) - 2) / (times[-1] - times[1])
        read = f"{len(tokens)} tokens read in {times[0] - started:.2f} s"
        print(f"{read}, {len(times)} written at {rate:.0f} tokens/s", file=sys.stderr)


if __name__ == "__main__":
    main()
