"""Lesson 05."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from course_utils import core
from course_utils.exercises._catalog.head import faulty_attention, top_left
from course_utils.exercises._exercise import (
    Case,
    Exercise,
    FaultSeen,
    Mistake,
    numbers,
    weights,
)


def pair(*shape: int, seed: int = 0) -> tuple[Tensor, Tensor]:
    return numbers(*shape, seed=seed + 20), numbers(*shape, seed=seed + 21)


def _joining(join: Callable[[Tensor, Tensor], Tensor]) -> Callable:
    return lambda cache, k, v: (k, v) if cache is None else tuple(map(join, cache, (k, v)))


def _along(axis: int) -> Callable:
    return _joining(lambda old, new: torch.cat([old, new], axis))


_WRONG_AXIS = (
    "joined on the wrong axis",
    "The cache grew along another axis than the positions.",
    "The axes are (batch, n_heads, position, d_head). More tokens mean more positions.",
)
_NEW_FIRST = (
    "new rows put first",
    "The newest keys stand in front of the old ones.",
    "The mask takes the queries to be the last positions, so the order matters.",
)
_new_first = _joining(lambda old, new: torch.cat([new, old], 2))

EXTEND_CACHE = Exercise(
    5,
    core.extend_cache,
    [
        Case("an empty cache", None, *pair(2, 3, 5, 4)),
        # With equal lengths a join on any axis runs, so the result shows which was used.
        Case("5 old rows and 5 new", pair(2, 3, 5, 4), *pair(2, 3, 5, 4, seed=2)),
        Case("6 old rows and 1 new", pair(2, 3, 6, 4), *pair(2, 3, 1, 4)),
    ],
    [
        Mistake(*_WRONG_AXIS, _along(0), _along(1), _along(3)),
        Mistake(*_NEW_FIRST, _new_first),
        Mistake(
            "old rows dropped",
            "You return only the new keys and values.",
            "A new token reads every token before it.",
            lambda cache, k, v: (k, v),
        ),
    ],
    parts=["cached k", "cached v"],
)


def _cached(
    attend: Callable = core.attention,
    extend: Callable = core.extend_cache,
    read_all: bool = True,
    keep_all: bool = True,
) -> Callable:
    def layer(x: Tensor, *rest: Any) -> tuple:
        *projections, w_o, n_heads, cache = rest
        q, k, v = (core.split_heads(x @ w, n_heads) for w in projections)
        every = extend(cache, k, v)
        blends, _ = attend(q, *(every if read_all else (k, v)))
        return core.merge_heads(blends) @ w_o, every if keep_all else (k, v)

    return layer


def _square_on_new_rows(n_query: int, n_key: int) -> Tensor:
    return top_left(n_query, n_query)


_WEIGHTS = weights((9, 12), (9, 12), (9, 12), (12, 7))

CACHED_ATTENTION = Exercise(
    5,
    core.cached_attention,
    [
        Case("an empty cache", numbers(2, 5, 9), *_WEIGHTS, 3, None),
        Case("6 cached rows and 1 new", numbers(2, 1, 9), *_WEIGHTS, 3, pair(2, 3, 6, 4)),
        Case("5 cached rows and 5 new", numbers(2, 5, 9), *_WEIGHTS, 3, pair(2, 3, 5, 4)),
    ],
    [
        Mistake(
            "square mask on a later chunk",
            "The first chunk is right, but later queries are masked as if the text began with "
            "them.",
            "New queries are the last positions. Your `causal_mask` already allows for that.",
            _cached(faulty_attention(mask=top_left)),
            _cached(faulty_attention(mask=_square_on_new_rows)),
        ),
        Mistake(
            "mask not applied",
            "Within a chunk, your tokens can read the ones after them.",
            "One new token needs no mask, but several at once do.",
            _cached(lambda q, k, v: core.attention(q, k, v, causal=False)),
            _cached(lambda q, k, v: core.attention(q, k, v, q.shape[2] == k.shape[2])),
        ),
        Mistake(
            "cache not read",
            "Your new rows read only each other.",
            "Extend the cache first, and attend to the result.",
            _cached(read_all=False),
            _cached(read_all=False, keep_all=False),
        ),
        Mistake(
            "old rows dropped",
            "The output is right, but the cache you return holds only the new rows.",
            "The next call needs every key and value so far.",
            _cached(keep_all=False),
        ),
        Mistake(*_NEW_FIRST, _cached(extend=_new_first)),
        Mistake(*_WRONG_AXIS, *(_cached(extend=_along(axis)) for axis in (0, 1, 3))),
    ],
    parts=["output", "cached k", "cached v"],
)

_RESTARTS = Mistake(
    "position restarts at 0",
    "You pass a full cache together with start=0, so a late token is told it is the first.",
    "`start` counts the tokens that the model has already been fed.",
)
_NOT_RESET = Mistake(
    "cache not reset between prompts",
    "The second prompt began with the first prompt's cache.",
    "Make the cache inside the function. A global or a default argument outlives the call.",
)
_NOT_PASSED = Mistake(
    "cache not passed on",
    "You call `step` with cache=None after the first time, so the cache saves nothing.",
    "`step` returns the cache that its next call needs.",
)
_FED_AGAIN = Mistake(
    "old tokens fed again",
    "You feed the whole text together with a cache that already holds it.",
    "After the prompt, only the newest token is new.",
)
_FIRST_ROW = Mistake(
    "wrong row of logits",
    "You chose the next token from the first row of the logits.",
    "Each row predicts the token after its own. Which row has read the whole prompt?",
)


class _WatchedModel:
    """A `step` that checks how it is called. Its cache is (whose it is, tokens fed so far)."""

    def __init__(self, prompt: Tensor) -> None:
        self.prompt, self.has_run = prompt.tolist(), False

    @staticmethod
    def best_after(text: list[int]) -> int:
        return (sum((i + 2) * token for i, token in enumerate(text)) + 1) % 23

    def __call__(self, new_tokens: Any, start: int, cache: Any) -> tuple[Tensor, tuple]:
        if not isinstance(new_tokens, Tensor) or new_tokens.ndim != 1 or not len(new_tokens):
            raise FaultSeen(
                "Give `step` its new tokens as a 1-D tensor, even if there is only one."
            )
        owner, old = cache or (self, [])
        new = new_tokens.tolist()
        if owner is not self:
            raise FaultSeen(_NOT_RESET.name)
        if self.has_run and not old:
            raise FaultSeen(_NOT_PASSED.name)
        if old and new[: len(old)] == old and len(new) > 1:
            raise FaultSeen(_FED_AGAIN.name)
        if old and start == 0:
            raise FaultSeen(_RESTARTS.name)
        if start != len(old):
            raise FaultSeen(f"You passed start={start} with {len(old)} tokens in the cache.")
        if old == self.prompt and new == [self.best_after(old[:1])]:
            raise FaultSeen(_FIRST_ROW.name)
        self.has_run = True
        best = [self.best_after(old + new[: i + 1]) for i in range(len(new))]
        return 9 * torch.eye(23)[best], (self, old + new)


def _generate_twice(answer: Callable, n_new: int, *prompts: Tensor) -> Any:
    return [answer(_WatchedModel(prompt), prompt, n_new) for prompt in prompts][-1]


GENERATE = Exercise(
    5,
    core.generate,
    [
        Case(
            "two prompts in turn, n_new=5",
            5,
            torch.tensor([4, 9, 2]),
            torch.tensor([7, 1, 8, 3]),
        )
    ],
    [
        _RESTARTS,
        _NOT_RESET,
        _NOT_PASSED,
        _FED_AGAIN,
        _FIRST_ROW,
        Mistake(
            "prompt left out",
            "You return the new tokens alone.",
            "The result starts with the prompt.",
            lambda step, prompt, n_new: core.generate(step, prompt, n_new)[len(prompt) :],
        ),
    ],
    parts=["text"],
    run=_generate_twice,
)


def _bytes_with(**changes: Callable[[dict], int]) -> Callable:
    return lambda model, *rest: core.cache_bytes(
        model | {key: change(model) for key, change in changes.items()}, *rest
    )


_UNGROUPED = {"n_blocks": 3, "n_heads": 5, "n_kv_heads": 5, "d_head": 7}

CACHE_BYTES = Exercise(
    5,
    core.cache_bytes,
    [
        Case(f"{model}, 11 tokens, batch 13, 4 bytes a number", model, 11, 13, 4)
        for model in (_UNGROUPED, _UNGROUPED | {"n_heads": 85})
    ],
    [
        Mistake(
            "factor of 2 missing",
            "Your answer is half the true size.",
            "How many tensors does a block keep?",
            lambda *args: core.cache_bytes(*args) // 2,
        ),
        Mistake(
            "counted with query heads",
            "You are right only while n_heads and n_kv_heads are equal.",
            "Queries are not cached, so their number does not come into it.",
            _bytes_with(n_kv_heads=lambda model: model["n_heads"]),
        ),
        Mistake(
            "one block counted",
            "Your answer is the size of a single block's cache.",
            "Every block makes keys and values of its own.",
            _bytes_with(n_blocks=lambda model: 1),
        ),
        Mistake(
            "batch left out",
            "Your answer is the size for one text.",
            "Texts cannot share keys and values.",
            lambda model, n_tokens, batch, size: core.cache_bytes(model, n_tokens, 1, size),
        ),
        Mistake(
            "numbers counted instead of bytes",
            "Your answer is how many numbers the cache holds.",
            "One argument has not been used yet.",
            lambda model, n_tokens, batch, size: core.cache_bytes(model, n_tokens, batch, 1),
        ),
    ],
    parts=["count of bytes"],
)

EXERCISES = [EXTEND_CACHE, CACHED_ATTENTION, GENERATE, CACHE_BYTES]
