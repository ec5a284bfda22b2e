"""Random numbers addressed by seed, purpose and replication.

The generator is SFC64, bit for bit as in NumPy. It is compiled here because handing a NumPy
Generator to a kernel costs more than a whole small replication.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from termsift_tasks.arrays import Flags, Floats, Ints, Words
from termsift_tasks.jit import inner_kernel, kernel

WARM_UP_ROUNDS = 20  # enough for states that differ in one bit to share nothing

State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@dataclass(frozen=True)
class Streams:
    """The random streams of some replications, given by their numbers."""

    seed: int
    replications: Ints
    scope: str = ""

    def __len__(self) -> int:
        return len(self.replications)

    def states(self, purpose: str) -> Words:
        """A fresh generator state for each replication, shape (replications, 4)."""
        address = f"{self.seed}/{self.scope}/{purpose}".encode()
        key = np.frombuffer(hashlib.blake2b(address, digest_size=16).digest(), "<u8")
        return _seed_states(key, self.replications)

    def of(self, some: Flags | slice) -> Streams:
        return Streams(self.seed, self.replications[some], self.scope)

    def within(self, scope: str) -> Streams:
        """Streams that share nothing with these, for the same replications."""
        return Streams(self.seed, self.replications, f"{self.scope}/{scope}")

    def unscoped(self) -> Streams:
        """Return the streams that all of a replication's data and methods share."""
        return Streams(self.seed, self.replications)


def as_generator(state: Words) -> np.random.Generator:
    """A NumPy Generator that continues from one replication's state."""
    bits = np.random.SFC64(0)
    bits.state = {**bits.state, "state": {"state": state}}
    return np.random.Generator(bits)


@inner_kernel
def next_word(state: Words) -> np.uint64:
    word, (state[0], state[1], state[2], state[3]) = _step((state[0], state[1], state[2], state[3]))
    return word


@inner_kernel
def next_uniform(state: Words) -> float:
    """A draw from [0, 1), equal to NumPy's `Generator.random`."""
    return _as_uniform(next_word(state))


@inner_kernel
def fill_uniform(state: Words, out: Floats) -> None:
    """Twice as fast as `next_uniform` in a loop, because the state stays in registers."""
    held = (state[0], state[1], state[2], state[3])
    for i in range(len(out)):
        word, held = _step(held)
        out[i] = _as_uniform(word)
    state[0], state[1], state[2], state[3] = held


@inner_kernel
def fill_from_disc(state: Words, points: Floats, squared_radii: Floats) -> None:
    """Uniform points (x, y) in the unit disc. One that falls outside is overwritten."""
    held, kept = (state[0], state[1], state[2], state[3]), 0
    while kept < len(squared_radii):
        first, held = _step(held)
        second, held = _step(held)
        x, y = 2 * _as_uniform(first) - 1, 2 * _as_uniform(second) - 1
        squared_radius = x * x + y * y
        place = np.uint64(kept)  # which needs no check for an index from the end
        points[place, 0], points[place, 1], squared_radii[place] = x, y, squared_radius
        kept += (squared_radius > 0) & (squared_radius < 1)
    state[0], state[1], state[2], state[3] = held


@inner_kernel
def next_below(state: Words, limit: int) -> int:
    return int(next_uniform(state) * limit)


@kernel
def draw_without_replacement(states: Words, population: int, count: int) -> Ints:
    """`count` distinct numbers below `population` for each state. More only adds to fewer."""
    drawn = np.empty((len(states), count), np.int64)
    pool = np.empty(population, np.int64)
    for replication in range(len(states)):
        for i in range(population):
            pool[i] = i
        for i in range(count):
            pick = i + next_below(states[replication], population - i)
            drawn[replication, i] = pool[pick]
            pool[pick] = pool[i]
    return drawn


@inner_kernel
def _step(state: State) -> tuple[np.uint64, State]:
    a, b, c, counter = state
    word = a + b + counter
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    following = (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), rotated + word)
    return word, (*following, counter + np.uint64(1))


@inner_kernel
def _as_uniform(word: np.uint64) -> float:
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53


@kernel
def _seed_states(key: Words, replications: Ints) -> Words:
    states = np.empty((len(replications), 4), np.uint64)
    for i in range(len(replications)):
        state = states[i]
        state[0], state[1], state[2], state[3] = key[0], key[1], replications[i], 1
        for _ in range(WARM_UP_ROUNDS):
            next_word(state)
    return states
