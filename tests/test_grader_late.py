"""The grader on lessons 08 to 11, with answers written apart from its catalogue."""

import pytest

from tests.test_grader import graded

DUPLICATE = """
def duplicate_token_score(pattern, tokens):
    rows = [[j for j in range(i) if tokens[j] == tokens[i]] for i in range(len(tokens))]
    found = [sum(pattern[i, j].item() for j in js) for i, js in enumerate(rows) if js]
    return sum(found) / len(found)
"""
HELD_OUT = """
def held_out_accuracy(guesses, answers):
    first, second = (guesses.T == answers).chunk(2, 1)
    best = first.sum(1).argmax()
    return best, second[best].double().mean()
"""
ZERO = """
def zero_write(blends, w_o, heads):
    d, x = blends.shape[-1], blends + 0
    for head in heads:
        x[:, head] = 0
    write = torch.einsum("bhpd,hdm->bpm", x, w_o.view(-1, d, w_o.shape[1]))
    return write
"""
ROTATE = """
def rotate(x, start, base=100_000):
    n, d = x.shape[-2:]
    angles = torch.outer(torch.arange(n) + start, base ** (-torch.arange(0, d, 2) / d))
    z = torch.complex(x[..., : d // 2], x[..., d // 2 :]) * torch.exp(1j * angles)
    return torch.cat([z.real, z.imag], -1)
"""
ROTARY = """
def rotary_attention(q, k, v, cache=None):
    start = cache[0].size(-2) if cache else 0
    q, k = core.rotate(q, start), core.rotate(k, start)
    k, v = core.extend_cache(cache, k, v)
    return *core.grouped_attention(q, k, v), (k, v)
"""
PRINCIPAL = """
def principal_directions(rows):
    _, s, vh = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    return s**2 / (len(rows) - 1), -vh.T
"""
LATENT = """
def latent_attention(q, k, v, cache, mean, w_down, w_up):
    new = (core.merge_heads(torch.cat([k, v], 1)) - mean) @ w_down
    latent = new if cache is None else torch.cat([cache, new], -2)
    k, v = core.split_heads(latent @ w_up + mean, 2 * q.size(1)).chunk(2, 1)
    return *core.attention(q, k, v), latent
"""
LEAK = """
def future_leak(layer, x):
    other = torch.cat([x[:, :-1], -2 * x[:, -1:]], 1)
    return (layer(x, None)[0] - layer(other, None)[0])[:, :-1].abs().max()
"""


@pytest.mark.parametrize(
    "answer", [DUPLICATE, HELD_OUT, ZERO, ROTATE, ROTARY, PRINCIPAL, LATENT, LEAK]
)
def test_another_right_method_passes(answer):
    verdict = graded(answer)
    assert verdict.status == "correct", verdict.message


@pytest.mark.parametrize(
    ("mistake", "answer"),
    [
        ("scored after the earlier copy", (DUPLICATE, "[i, j]", "[i, j + 1]")),
        ("chosen on the test half", (HELD_OUT, "first.sum", "second.sum")),
        ("change left in place", (ZERO, "blends + 0", "blends")),
        (
            "stream's columns changed instead of the head",
            (
                *(ZERO, "x[:, head] = 0", "pass", "    return write"),
                "    for h in heads: write[..., h * d : h * d + d] = 0\n    return write",
            ),
        ),
        ("position restarts at 0", (ROTATE, " + start", "")),
        ("turned the wrong way", (ROTATE, "1j", "-1j")),
        ("wrong speeds", (ROTATE, "0, d, 2", "d // 2")),
        ("position restarts at 0", (ROTARY, "cache[0].size(-2)", "0")),
        (
            "keys rotated twice",
            (
                ROTARY,
                "core.rotate(k, start)",
                "k",
                "    return",
                "    k = core.rotate(k, 0)\n    return",
            ),
        ),
        ("values rotated", (ROTARY, "cache, k, v)", "cache, k, core.rotate(v, start))")),
        ("not centred", (PRINCIPAL, " - rows.mean(0)", "", " - 1)", ")")),
        ("directions along the wrong axis", (PRINCIPAL, "vh.T", "vh")),
        ("keys and values cached", (LATENT, "v), latent", "v), (k, v)")),
        ("mean left out", (LATENT, " + mean", "")),
        ("sign not dropped", (LEAK, ".abs()", "")),
        ("change removed by the norm", (LEAK, "-2 * x", "1 + x")),
    ],
)
def test_a_learners_mistake_is_named(mistake, answer):
    verdict = graded(*answer)
    assert (verdict.status, verdict.mistake) == ("wrong", mistake), verdict.message
