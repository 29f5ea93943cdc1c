"""Plays one seeded session, and prints what each way of compacting it still holds, finds and answers."""

import argparse
from functools import partial
from pathlib import Path

from tests.scripted.request import texts

from ..report import Verdicts, at_least, conclude, print_table
from . import model, plain, session
from .model import Message, Model
from .script import KINDS, TIMES, Fact, Script

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"

# The facts that pass a check, by the name of its column.
Scores = dict[str, list[Fact]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="as for `respool serve`")
    parser.add_argument("--upstream", help="as for `respool serve`")
    parser.add_argument("--window", type=int, default=2048)
    parser.add_argument("--compactions", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--answer-tokens", type=int, default=32, help="raise it for a model that reasons")
    parser.add_argument("--save", type=Path, help="a folder for the model's answers; a later run reuses them")
    conclude(partial(measure, parser.parse_args()))


def measure(options: argparse.Namespace) -> Verdicts:
    print(f"{options.model}, seed {options.seed}")
    with model.opened(options.model, options.upstream, options.save) as real:
        return compare(real, Script(options.seed), options.window, options.compactions, options.answer_tokens)


def compare(real: Model, script: Script, window: int, compactions: int, answer_tokens: int) -> Verdicts:
    facts = script.facts
    with session.opened(real, window) as played:
        played.play(script, compactions)
        ours = played.context()
        found = {fact: played.look_up(fact) for fact in facts}
    room = window - window // 8 - played.fixed_tokens()
    summarised, summaries = plain.summarised(played.turns, room, real)
    contexts = {"Respool": ours, "Truncation": plain.truncated(played.turns, room), "Summary": summarised}
    print(
        f"{len(played.turns)} turns, a window of {window:,} tokens and room for {room:,}. "
        f"Respool made {played.compactions['summary']} summaries and {played.compactions['cut']} cuts, "
        f"and the plain summary was written {summaries} times.\n"
    )

    held = {name: [fact for fact in facts if holds(each, fact)] for name, each in contexts.items()}
    print_scores("In the context", held, facts)
    recovered = [fact for fact in facts if fact.value in found[fact]]
    print_scores("Got back by the history tools", {"Respool": recovered}, facts)

    # A value cannot be guessed, so the model is asked only for those that it was shown.
    is_right = partial(answers, real, answer_tokens, facts)
    right = {name: [fact for fact in held[name] if is_right(each, fact)] for name, each in contexts.items()}
    right["Respool, looked up"] = [fact for fact in recovered if is_right(ours, fact, found[fact])]
    right["Control"] = [fact for fact in facts if is_right(turn_of(fact, played.turns), fact)]
    print_scores("Answered or obeyed", right, facts)

    best_plain = max(len(held["Truncation"]), len(held["Summary"]))
    return at_least(
        "facts in Respool's context, beside the better plain way", len(held["Respool"]), best_plain
    ) | at_least("facts that its history tools get back", len(recovered), len(facts))


def holds(context: list[Message], fact: Fact) -> bool:
    return fact.value in "\n".join(texts(context)).lower()


def turn_of(fact: Fact, turns: list[list[Message]]) -> list[Message]:
    """The control's context: the turn that planted the fact, whole, with nothing after it."""
    return next(turn for turn in turns if holds(turn, fact))


def answers(
    real: Model, tokens: int, facts: list[Fact], context: list[Message], fact: Fact, found: str = ""
) -> bool:
    """Whether the answer has the fact's value and no other's, so that reciting the context does not count."""
    probe = f"A search of this conversation found:\n{found}\n\n{fact.probe}" if found else fact.probe
    answer = real.answer([*context, {"role": "user", "content": probe}], tokens).text.lower()
    return [each for each in facts if each.value in answer] == [fact]


def print_scores(title: str, scores: Scores, facts: list[Fact]) -> None:
    groups = {kind: [fact for fact in facts if fact.kind == kind] for kind in KINDS}
    groups |= {f"Planted {time}": [fact for fact in facts if fact.time == time] for time in TIMES}
    rows = [
        [name, *(f"{len(set(passed) & set(group))} of {len(group)}" for passed in scores.values())]
        for name, group in (groups | {"All": facts}).items()
    ]
    print_table([title, *scores], *rows)


if __name__ == "__main__":
    main()
