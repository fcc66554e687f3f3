"""Lesson 04's task, finishing a phrase that comes twice, and the weights of a model for it."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor

from course_utils.core.checks import divides, heads_of, positive
from course_utils.experiments._training import random_matrix

_VOCABULARY = 32
_LENGTH = 32
_SHORTEST_PHRASE, _LONGEST_PHRASE = 6, 12


def repeated_phrases(size: int, distance: int | None = None) -> tuple[Tensor, Tensor]:
    """Texts of 32 tokens, all different except for one phrase of 6 to 12 that comes twice.

    The copies are at random places, or always `distance` apart. Returns tokens (size, 32),
    and a mask of that shape: True where the next token can be known from the first copy.
    """
    positive(size=size)
    length = torch.randint(_SHORTEST_PHRASE, _LONGEST_PHRASE + 1, (size, 1))
    if distance is None:
        gaps = (torch.rand(size, 2) * (_LENGTH - 2 * length + 1)).long().sort(dim=1).values
        first, second = gaps[:, :1], gaps[:, 1:] + length
    elif distance in range(_LONGEST_PHRASE, _LENGTH - _LONGEST_PHRASE + 1):
        first = (torch.rand(size, 1) * (_LENGTH - distance - length + 1)).long()
        second = first + int(distance)
    else:
        raise ValueError(
            f"Two copies of a phrase do not fit at distance={distance!r}. Choose an integer "
            f"from {_LONGEST_PHRASE} to {_LENGTH - _LONGEST_PHRASE}, or None."
        )
    position = torch.arange(_LENGTH)
    in_copy = (position >= second) & (position < second + length)
    shuffled = torch.rand(size, _VOCABULARY).argsort(dim=1)
    tokens = shuffled.gather(1, torch.where(in_copy, position - second + first, position))
    return tokens, in_copy & (position < second + length - 1)


class TinyModel:
    """Random weights for an attention-only model of 32 tokens. The lessons write its code.

    w_token (32, d_model) and w_position (n_positions, d_model) make the first rows, each of
    `blocks` is (w_q, w_k, w_v, w_o), and w_logits is (d_model, 32).
    """

    def __init__(
        self, n_blocks: int, n_heads: int, d_model: int = 64, n_positions: int = _LENGTH
    ) -> None:
        positive(n_blocks=n_blocks, d_model=d_model, n_positions=n_positions)
        divides("n_heads", n_heads, "d_model", d_model)
        self.n_heads = n_heads
        self.w_token = torch.randn(_VOCABULARY, d_model) * 0.5
        self.w_position = torch.randn(n_positions, d_model) * 0.5
        self.blocks = [
            tuple(random_matrix(d_model, d_model) for _ in range(4)) for _ in range(n_blocks)
        ]
        self.w_logits = random_matrix(d_model, _VOCABULARY)

    def weights(self) -> list[Tensor]:
        inside = [weight for block in self.blocks for weight in block]
        return [self.w_token, self.w_position, *inside, self.w_logits]

    def without(self, heads: Iterable[tuple[int, int]]) -> "TinyModel":
        """A copy in which each (block, head) writes nothing: its rows of w_o are zero."""
        cut = copy.deepcopy(self)
        for block, head in heads_of(self, heads):
            cut.blocks[block][3].chunk(self.n_heads)[head].zero_()
        return cut

    def __repr__(self) -> str:
        return f"TinyModel(n_blocks={len(self.blocks)}, n_heads={self.n_heads})"
