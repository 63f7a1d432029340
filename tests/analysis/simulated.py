"""Small chains whose every course can be listed, so that the true answers are exact.

A chain is a function of a `World`. `courses` plays it once for each way that its dice can fall,
and `runs` makes each course as often as its chance deserves.
"""

from fractions import Fraction
from math import lcm

from tests.analysis.history import ago
from tests.support.spans import Run


class Stopped(Exception):
    pass


class World:
    def __init__(self, script, fixed):
        self.script, self.fixed = list(script), fixed
        self.thrown, self.chance = [], Fraction(1)
        self.now, self.spans, self.stopped_at = 0.0, [], None

    def chance_of(self, odds):
        odds = Fraction(odds)
        if odds in (0, 1):
            return bool(odds)
        hit = self.script.pop(0) if self.script else False
        self.thrown.append(hit)
        self.chance *= odds if hit else 1 - odds
        return hit

    def fails(self, path, odds):
        return self.chance_of(odds) and not f"{path}/".startswith(f"{self.fixed}/")

    def step(self, path, odds=0, tries=1, handled=False):
        for attempt in range(tries):
            failed = self.fails(path, odds)
            self.spans.append((path, "failed" if failed else "completed", self.now, 1, attempt > 0))
            self.now += 1
            if not failed:
                return
        if not handled:
            raise Stopped(path)

    def outer(self, path, body):
        start, outcome = self.now, "failed"
        try:
            body()
            outcome = "completed"
        finally:
            self.spans.append((path, outcome, start, self.now - start, False))

    def parallel(self, *branches, cancels=False):
        """Each branch is a path, its odds of failing, and how long it takes to pass and to fail."""
        self.together(
            [(path, self.fails(path, odds), *seconds) for path, odds, *seconds in branches], cancels
        )

    def together(self, branches, cancels=False):
        ends = [(path, failed, fail if failed else ok) for path, failed, ok, fail in branches]
        first = min((end for end in ends if end[1]), key=lambda end: end[2], default=None)
        limit = first[2] if first and cancels else max(seconds for *_, seconds in ends)
        for path, failed, seconds in ends:
            outcome = "cancelled" if seconds > limit else "failed" if failed else "completed"
            self.spans.append((path, outcome, self.now, min(seconds, limit), False))
        self.now += limit
        if first:
            raise Stopped(first[0])


def courses(chain, fixed=None):
    scripts = [[]]
    while scripts:
        script = scripts.pop()
        world = World(script, fixed)
        try:
            chain(world)
        except Stopped as stop:
            world.stopped_at = str(stop)
        scripts += [[*world.thrown[:turn], True] for turn in range(len(script), len(world.thrown))]
        yield world


def true_completion(chain, fixed=None):
    return float(sum(world.chance for world in courses(chain, fixed) if not world.stopped_at))


def runs(chain):
    worlds = list(courses(chain))
    total = lcm(*(world.chance.denominator for world in worlds))
    return [
        _run(chain.__name__, world) for world in worlds for _ in range(int(world.chance * total))
    ]


def _run(name, world):
    run = Run(name, ago(hours=1))
    for path, outcome, start, seconds, retry in world.spans:
        run.now = ago(hours=1, seconds=-start)
        run.step(path, outcome, seconds=seconds, retry=retry or None)
    run.now = ago(hours=1, seconds=-world.now)
    return run.end("failed" if world.stopped_at else "completed", stopped_at=world.stopped_at)
