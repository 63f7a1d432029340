"""The command: its options, its questions and its report."""

import argparse
import json
import math
import os
import shlex
import signal
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from chainslo._drill.plan import FaultKind
from chainslo._drill.tries import Program, TryResult
from chainslo._drill.verdicts import Verdict, outcome_of, verdict
from chainslo._judging.effects import effects
from chainslo._judging.vocabulary import Kind, Outcome
from chainslo._prices import catalogue
from chainslo._trials.config import rules_and_prices

_NOT_SURVIVED, _NO_ANSWER, _INTERRUPTED = 1, 2, 130


class _CannotDrill(Exception):
    pass


def main(argv: Sequence[str]) -> int:
    options = _parse(argv)
    if os.name == "nt":
        _say("chainslo drill: it needs process groups, which Windows lacks. Run it under WSL.")
        return _NO_ANSWER
    # Leaving by an exception ends the try's processes.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        verdicts = _drill(options)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except _CannotDrill as problem:
        _say(f"chainslo drill: {problem}")
        if options.format == "json":
            print(json.dumps({"faults": [], "error": str(problem)}, indent=2))
        return _NO_ANSWER
    if options.format == "json":
        print(json.dumps({"faults": list(map(asdict, verdicts))}, indent=2))
    else:
        print(*map(_printable, _table(verdicts)), sep="\n")
    return 0 if all(each.survived for each in verdicts) else _NOT_SURVIVED


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="chainslo drill",
        usage="%(prog)s [OPTIONS] -- COMMAND [ARGUMENTS]...",
        description="Run a program once, and then again with each fault at each tool and model "
        "call. Its tools and models are really called. Its runs reach no server.",
        epilog="Exits with 1 if a fault was not survived, and with 2 if there was nothing to try.",
    )
    add = parser.add_argument
    add("--yes", "-y", action="store_true", help="do not ask first")
    add("--resume", metavar="COMMAND", help="a shell command that continues the run after a kill")
    add("--format", choices=("table", "json"), default="table")
    add("--config", metavar="FILE", help="judge by the rules and prices of this chainslo.yaml")
    for name, default, meaning in (
        ("--timeout", 120, "seconds for each command"),
        ("--max-calls", 200, "model and tool calls in each process"),
        ("--max-cost", 2, "dollars for each try"),
    ):
        add(name, type=_positive, default=default, metavar="N", help=f"{meaning} ({default})")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    options.command = options.command[options.command[:1] == ["--"] :]
    if not options.command:
        parser.error("no command was given. Example: chainslo drill -- python agent.py")
    return options


def _positive(text: str) -> float:
    try:
        if 0 < (number := float(text.removeprefix("$"))) < math.inf:
            return number
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _drill(options: argparse.Namespace) -> list[Verdict]:
    try:
        judging = rules_and_prices(options.config)
    except Exception as error:
        raise _CannotDrill(error) from error
    limits = options.timeout, int(options.max_calls), options.max_cost
    program = Program(options.command, options.resume, *limits, *judging)
    _say(
        f"This runs `{shlex.join(options.command)}` once as it is, then once for each model step "
        f"and {'three times' if options.resume else 'twice'} for each tool that it used.\n"
        "Its tools and models are really called, so point them at test accounts."
    )
    _ask(options, "Run it once, to count the tries?")
    clean = _clean_run(program)
    tries = [
        (fault, place.name)
        for place in clean.places
        for fault in reversed(FaultKind)
        if (fault is FaultKind.MODEL_ERROR) == (place.kind == Kind.MODEL)
        and (fault is not FaultKind.KILL or (options.resume and _succeeded(place.name, clean)))
    ]
    for note in _notes(program, clean, len(tries)):
        _say(note)
    _ask(options, "Go on?")
    verdicts = []
    for number, (fault, at) in enumerate(tries, 1):
        print(
            _printable(f"[{number}/{len(tries)}] {fault} at {at}: "),
            end="",
            file=sys.stderr,
            flush=True,
        )
        verdicts.append(verdict(fault, at, program.attempt(fault, at), clean))
        _say("survived" if verdicts[-1].survived else "not survived")
    return sorted(verdicts, key=lambda each: each.rank)


def _clean_run(program: Program) -> TryResult:
    try:
        clean = program.attempt()
    except OSError as error:
        name = program.command[0]
        hint = f"; try `python {name}`" if name.endswith(".py") else ""
        raise _CannotDrill(f"cannot run {name!r}: {error.strerror}{hint}") from error
    bad = next((run for run in clean.runs if run.judged.outcome != Outcome.COMPLETED), None)
    if clean.stopped_by:
        problem = f"with no fault, the program went past {clean.stopped_by}. Raise that."
    elif bad is not None:
        details = filter(None, (outcome_of(bad), bad.judged.stopped_at, bad.judged.error_type))
        problem = f"the program fails with no fault: {bad.facts.chain}: {', '.join(details)}."
    elif clean.exit_code:
        problem = f"the program fails with no fault: it exited with {clean.exit_code}."
    elif not clean.runs:
        problem = "the program made no run. It needs a supported framework, or chainslo.chain()."
    elif not clean.places:
        problem = "the program's run called no tool or model that chainslo can make fail."
    else:
        return clean
    output = f" Its last output:\n{textwrap.indent(clean.output, '  ')}" if clean.output else ""
    raise _CannotDrill(problem + output)


def _succeeded(tool: str, clean: TryResult) -> bool:
    return any(tool in run.facts.succeeded_tools for run in clean.runs)


def _notes(program: Program, clean: TryResult, tries: int) -> Iterator[str]:
    cost = sum(run.facts.cost_usd for run in clean.runs)
    yield f"It completed, for ${cost:.4f}. {tries} more {'try' if tries == 1 else 'tries'} to go."
    if any(run.facts.unpriced_calls for run in clean.runs):
        hint = "" if catalogue() else " Install chainslo[prices]."
        yield f"Some calls have no price, so --max-cost does not count them.{hint}"
    if not program.resume:
        yield "Without --resume, no kill is tried."
    if not any(effects(run.spans) for run in clean.runs):
        yield "No tool is marked as a side effect, so no repeat can show. See side_effect_tools."


def _ask(options: argparse.Namespace, question: str) -> None:
    if not options.yes:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise _CannotDrill("stopped. Pass --yes to run without asking.")


def _table(verdicts: Sequence[Verdict]) -> Iterator[str]:
    rows = [("Survived", "Fault", "At", "Outcome", "Repeated", "Cost")]
    rows += [
        (
            "yes" if each.survived else "NO",
            each.fault,
            each.at,
            each.outcome,
            ", ".join(each.repeated_effects) or "-",
            f"${each.cost_usd:.4f}",
        )
        for each in verdicts
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
    for each in verdicts:
        if each.advice:
            yield from textwrap.wrap(
                f"{each.fault} at {each.at}: {each.advice}", 96, subsequent_indent="  "
            )
    yield f"Survived {sum(each.survived for each in verdicts)} of {len(verdicts)}."


def _say(text: str) -> None:
    print(*map(_printable, text.splitlines()), sep="\n", file=sys.stderr)


def _printable(line: str) -> str:
    """Names and output are the program's, and must not steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in line)
