"""Lesson 04. Hand-set weights are marked by what the head does, so any weights may pass."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from course_utils import core
from course_utils.exercises._exercise import Case, Exercise, FaultSeen, Mistake, numbers

_TOKENS = torch.tensor([3, 0, 4, 1, 2, 3, 0, 4])
_AT = torch.arange(len(_TOKENS))
_SIZES = [5, len(_TOKENS), 5, 5]
_TOKEN, _POSITION, _PREVIOUS, _GUESS = torch.eye(sum(_SIZES)).split(_SIZES, dim=1)
_FRESH_ROWS = one_hot(_TOKENS).float() @ _TOKEN.T + _POSITION.T
_LATER_ROWS = _FRESH_ROWS.clone()
_LATER_ROWS[1:] += one_hot(_TOKENS[:-1]).float() @ _PREVIOUS.T

_TOO_SOFT = Mistake(
    "pattern too soft",
    "The right row gets the most weight, but the others get a good deal too.",
    "A match scores 1 and the rest score 0, which is a small lead for a softmax.",
)
_WRONG_SECTION = Mistake(
    "written to the wrong section",
    "The head fetches the right token, but puts it in another section.",
    "w_o decides where the output goes.",
)
_WRONG_CARGO = Mistake(
    "wrong section copied",
    "The head reads the right row, but does not bring back that row's own token.",
    "w_v decides what is carried.",
)
_OWN_ROW = Mistake(
    "reads its own row",
    "The query at position i matches the key at position i.",
    "Either the queries or the keys need to be one position out of step.",
)
_WRONG_WAY = Mistake(
    "shifted the wrong way",
    "The query at position i matches the key at position i + 1, which the mask then hides.",
    "Turn your shift around.",
)
_THE_COPY = Mistake(
    "finds the copy itself",
    "Your head matches equal tokens, so A finds A, and not the B that came after it.",
    "Which section of B's row knows about A?",
)
_SWAPPED = Mistake(
    "queries and keys swapped",
    "Each of your queries looks for the token that came before it.",
    "The query should carry the token that the row holds now.",
)


def _matrices(weights: Any, x: Tensor) -> tuple[Tensor, ...]:
    four = isinstance(weights, tuple | list) and len(weights) == 4
    if not (four and all(isinstance(w, Tensor) and w.ndim == 2 for w in weights)):
        raise FaultSeen("Return four torch matrices: w_q, w_k, w_v, w_o.")
    w_q, w_k, w_v, w_o = weights
    try:
        core.one_head(x, w_q, w_k, w_v)
    except ValueError as error:
        raise FaultSeen(f"Your weights do not fit together. {error}") from None
    if w_o.shape != w_v.T.shape:
        raise FaultSeen(
            f"w_o has shape {tuple(w_o.shape)}, but must be {tuple(w_v.T.shape)}, to turn a "
            "value into a whole row. A selector writes when it is transposed."
        )
    return w_q, w_k, w_v, w_o


def _marker(
    x: Tensor, sources: Tensor, section: Tensor, misreadings: dict[Mistake, tuple]
) -> Callable:
    """A `run` for a head whose last rows should read `sources` and write to `section`.

    `misreadings` gives, for each mistake, the queries and the keys they would score highest.
    """

    def run(answer: Callable, *selectors: Tensor) -> Tensor:
        w_q, w_k, w_v, w_o = _matrices(answer(*selectors), x)
        output, pattern = core.one_head(x, w_q, w_k, w_v)
        pattern, write = pattern[-len(sources) :], (output @ w_o)[-len(sources) :]
        if not torch.equal(pattern.argmax(1), sources):
            scores = (x @ w_q) @ (x @ w_k).T
            for mistake, (queries, keys) in misreadings.items():
                if torch.equal(scores[queries].argmax(1), keys):
                    raise FaultSeen(mistake.name)
            raise FaultSeen(
                f"The last {len(sources)} rows should read rows {sources.tolist()}. Yours put "
                f"most weight on rows {pattern.argmax(1).tolist()}. Look at w_q and w_k."
            )
        if pattern.amax(1).min() < 0.95:
            raise FaultSeen(_TOO_SOFT.name)
        fetched = one_hot(_TOKENS[sources], 5).float()
        holds = [
            torch.allclose(write @ s, fetched, atol=0.1) for s in (_TOKEN, _PREVIOUS, _GUESS)
        ]
        if not torch.equal((write @ section).argmax(1), _TOKENS[sources]):
            raise FaultSeen((_WRONG_SECTION if any(holds) else _WRONG_CARGO).name)
        return write

    return run


def scored_on(targets: Callable[[Tensor], Tensor], every_query: bool = False) -> Callable:
    """The induction score, with `targets(earlier_copy)` in place of the tokens just after."""

    def score(pattern: Tensor, tokens: Tensor) -> Tensor:
        earlier_copy = (tokens[:, None] == tokens).tril(-1)
        weight = (pattern * targets(earlier_copy)).sum(1)
        return weight.mean() if every_query else weight[earlier_copy.any(1)].mean()

    return score


def scoring_case(label: str, tokens: list[int]) -> Case:
    q, k = numbers(len(tokens), 4), numbers(len(tokens), 4, seed=1)
    return Case(f"{label}, {tokens}", core.attention(q, k, k)[1], torch.tensor(tokens))


_TEXT = f"the tokens {_TOKENS.tolist()}"
_CARRYING = [_TOO_SOFT, _WRONG_SECTION, _WRONG_CARGO]

EXERCISES = [
    Exercise(
        4,
        core.previous_token_head,
        [Case(_TEXT, _TOKEN, _POSITION, _PREVIOUS)],
        [_OWN_ROW, _WRONG_WAY, *_CARRYING],
        parts=["write"],
        run=_marker(
            _FRESH_ROWS,
            _AT[:-1],
            _PREVIOUS,
            {_OWN_ROW: (_AT, _AT), _WRONG_WAY: (_AT[:-1], _AT[1:])},
        ),
        tolerance=0.1,
    ),
    Exercise(
        4,
        core.induction_head,
        [Case(_TEXT, _TOKEN, _PREVIOUS, _GUESS)],
        [_THE_COPY, _SWAPPED, *_CARRYING],
        parts=["write"],
        run=_marker(
            _LATER_ROWS,
            _AT[1:4],
            _GUESS,
            {_THE_COPY: (_AT[5:], _AT[:3]), _SWAPPED: (_AT[1:6], _AT[:5])},
        ),
        tolerance=0.1,
    ),
    Exercise(
        4,
        core.induction_score,
        [
            scoring_case("a repeated phrase", [7, 2, 5, 9, 4, 2, 5, 9]),
            scoring_case("a token that comes three times", [1, 6, 1, 3, 8, 1, 6, 4, 3]),
        ],
        [
            Mistake(
                "scored on the earlier copy",
                "You add up the weight on the earlier copy itself.",
                "That finds duplicates. To predict, a head must read one step further on.",
                scored_on(lambda copy: copy),
            ),
            Mistake(
                "shifted the wrong way",
                "You add up the weight just before the earlier copy.",
                "In A B ... A, the second A should read B.",
                scored_on(lambda copy: copy.roll(-1, 1)),
            ),
            Mistake(
                "averaged over every query",
                "Queries with no earlier copy count as zeros, and drag your mean down.",
                "A perfect head should score 1, however little of the text repeats.",
                scored_on(lambda copy: copy.roll(1, 1), every_query=True),
            ),
            Mistake(
                "only one earlier copy counted",
                "You are right until a token comes a third time.",
                "Add up the weight after every earlier copy.",
                scored_on(lambda copy: (copy & (copy.cumsum(1) == 1)).roll(1, 1)),
                scored_on(
                    lambda copy: (copy & (copy.cumsum(1) == copy.sum(1, True))).roll(1, 1)
                ),
            ),
        ],
        parts=["score"],
    ),
]
