"""Lesson 04: an induction circuit set by hand, and the score that finds a trained one."""

from torch import Tensor

from course_utils.core.checks import checked

__all__ = ["previous_token_head", "induction_head", "induction_score"]


def has_a_repeat(tokens: Tensor, **_: object) -> None:
    if len(tokens.unique()) == len(tokens):
        raise ValueError("No token occurs twice, so there is nothing to score. Add a repeat.")


@checked(lenient=True)
def previous_token_head(token: Tensor, position: Tensor, previous: Tensor) -> tuple:
    """Weights for a head that copies the token one row back into the `previous` section.

    Each argument selects a section: x @ token reads it, and rows @ token.T writes to it.
    token, previous: (d_model, vocabulary),  position: (d_model, n_positions)
    ->  w_q, w_k, w_v, w_o
    """
    w_q = 100 * position  # "I am at position i", said loudly
    w_k = position.roll(1, dims=1)  # the row at position j announces j + 1
    return w_q, w_k, token, previous.T


@checked(lenient=True)
def induction_head(token: Tensor, previous: Tensor, guess: Tensor) -> tuple:
    """Weights for a head that finds the row whose previous token is the current token,
    and copies that row's own token into the `guess` section.

    token, previous, guess: (d_model, vocabulary)  ->  w_q, w_k, w_v, w_o
    """
    w_q = 100 * token  # "I am A"
    w_k = previous  # "the token before me was A"
    return w_q, w_k, token, guess.T


@checked(has_a_repeat)
def induction_score(pattern: Tensor, tokens: Tensor) -> float:
    """The weight a query puts just after earlier copies of its token, on average.

    Average over the queries that have an earlier copy, and leave the others out.
    pattern: (position, position),  tokens: (position,)  ->  one number
    """
    earlier_copy = (tokens[:, None] == tokens[None, :]).tril(-1)  # (n_query, n_key)
    just_after = earlier_copy.roll(1, dims=1)
    weight = (pattern * just_after).sum(dim=1)  # (n_query,)
    return float(weight[earlier_copy.any(dim=1)].mean())
