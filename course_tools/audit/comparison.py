"""The comparison finds the stage at which a layer first differs from its reference."""

import math
from itertools import product

import torch
from torch import Tensor

from course_tools.audit.subject import OutOfSight, Subject, gap
from course_tools.audit.trace import Attention, difference_in_caps

Stages = dict[str, Tensor]  # each but the scale is (batch, head, position, width or key)


def against_reference(s: Subject) -> str | None:
    if "reference" not in s.functions:
        raise OutOfSight(
            "a rotary layout, an order of KV heads or any other choice that is sound but is "
            "not the model's (pass reference=)"
        )
    s.need_a_steady_layer()
    seen = _difference_in_outputs(s)
    if not seen and (seen := _difference_in_outputs(s.with_large_scores)):
        seen = f"It shows only on large scores. {seen}"
    theirs = s.traced(s.x, name="reference")
    caps = difference_in_caps(s.trace, "the layer", theirs, "the reference")
    return " ".join(sentence for sentence in (seen, caps) if sentence) or None


def _difference_in_outputs(s: Subject) -> str | None:
    wanted = s.call("reference", s.x.clone())
    if wanted.shape != s.usual.shape:
        return (
            f"Its output is {tuple(s.usual.shape)}, and the reference's {tuple(wanted.shape)}."
        )
    if change := s.difference(s.usual, wanted):
        return f"{_Comparison(s).first_difference()} The outputs are {change:.2g} apart."
    return None


class _Comparison:
    """This traces both layers, and describes the first stage at which they differ."""

    def __init__(self, subject: Subject) -> None:
        self.s = subject

    def first_difference(self) -> str:
        mine, theirs = self._stages("layer", self.s.x), self._stages("reference", self.s.x)
        if not mine or len(mine) != len(theirs):
            return "Their steps could not be lined up, so the first difference is not known."
        for index, (a, b) in enumerate(zip(mine, theirs)):
            # Columns may be reordered or rotated, as long as the dot products stay the same.
            same_dots = self._same(*(each["queries"] @ each["keys"].mT for each in (a, b)))
            for stage in list(a)[2 if same_dots else 0 :]:
                if not self._same(a[stage], b[stage]):
                    which = f" of attention {index + 1} of {len(mine)}" if mine[1:] else ""
                    form = self._form(stage, a, b, index)
                    return f"They first differ at the {stage}{which}{form and ': '}{form}."
        return (
            "They first differ at the output, after the pattern: look at how the heads are "
            "merged, the output projection, and whatever follows it."
        )

    def _stages(self, name: str, x: Tensor) -> list[Stages]:
        trace = self.s.traced(x, name=name)
        try:
            return [_by_head(each, *self.s.usual.shape[:2]) for each in trace.attentions]
        except (RuntimeError, ValueError):  # as when the keys are taken in tiles
            return []

    def _same(self, a: Tensor, b: Tensor) -> bool:
        return gap(a, b) <= max(1e-4, 4 * self.s.eps) * float(b.nan_to_num().abs().max())

    def _form(self, stage: str, a: Stages, b: Stages, index: int) -> str:
        """Name the form of the difference, or return nothing if it has no known form."""
        mine, theirs = a[stage], b[stage]
        if mine.shape != theirs.shape:
            return (
                f"the shape is {tuple(mine.shape)}, and the reference's {tuple(theirs.shape)}"
            )
        if stage == "scale":
            return f"it is {float(mine):.3g}, and the reference's is {float(theirs):.3g}"
        if stage == "mask":
            return _mask_form(mine.bool(), theirs.bool())
        if stage == "pattern":
            if not self._same(mine.sum(-1), theirs.sum(-1)):
                return "its rows add up to other totals, as with a learned sink or dropout"
            return "look for a bias on the scores, or a soft cap"
        if self._same(a["keys"], b["values"]) or self._same(a["values"], b["keys"]):
            return "keys and values are swapped"
        matches = [[self._same(m, t) for t in theirs.unbind(1)] for m in mine.unbind(1)]
        if all(map(any, matches)):
            head = next(head for head, row in enumerate(matches) if not row[head])
            return (
                f"the {'heads' if stage == 'queries' else 'KV heads'} are in another order. "
                f"Head {head} gets what the reference gives to head {matches[head].index(True)}"
            )
        return self._rotary_form(stage, index) if stage != "values" else ""

    def _rotary_form(self, stage: str, index: int) -> str:
        """On a text that repeats one token, only a rotation makes the positions differ."""
        repeated = self.s.x[:, :1].expand_as(self.s.x)
        traced = [self._stages(name, repeated) for name in ("layer", "reference")]
        if not all(len(each) > index for each in traced):
            return ""
        mine, theirs = (each[index][stage][0, 0] for each in traced)  # (position, width)
        if self._same(mine, theirs) or not self._same(mine.norm(dim=1), theirs.norm(dim=1)):
            return ""
        my_pair, their_pair = self._rotated_pair(mine), self._rotated_pair(theirs)
        if bool(my_pair) != bool(their_pair):
            return f"only {'the layer' if my_pair else 'the reference'} gives them a rotation"
        if not my_pair:
            return ""
        if my_pair != their_pair:
            return (
                f"the rotary layout differs. It pairs columns {my_pair}, and the reference "
                f"pairs {their_pair}"
            )
        if self._same(mine[0], theirs[0]):
            return "the rotary speeds differ. Look at the base, any scaling, and the direction"
        if self._same(mine[0].sort().values, theirs[0].sort().values):
            return "the rotary layout differs. It has the reference's columns in another order"
        for shift in range(1, len(mine) - 1):
            for offset, (a, b) in {shift: (mine, theirs), -shift: (theirs, mine)}.items():
                if self._same(a[:-shift], b[shift:]):
                    return f"the rotary positions are offset by {offset:+}"
        return ""

    def _rotated_pair(self, rows: Tensor) -> tuple[int, int] | None:
        """Return the first two columns that change with position but keep their length."""
        moving = [i for i, c in enumerate(rows.T) if not self._same(c, c[:1].expand_as(c))]
        for first, second in product(moving[:1], moving[1:]):
            length = rows[:, [first, second]].norm(dim=1)
            if self._same(length, length[:1].expand_as(length)):
                return first, second
        return None


def _by_head(attention: Attention, n_texts: int, n_query: int) -> Stages:
    """Lay the stages out in the order in which they are compared, with KV heads repeated."""
    if attention.mask is None or attention.pattern is None or attention.values is None:
        raise ValueError("The pattern was not seen to meet the values.")
    n_key = attention.keys.shape[-2]
    queries = attention.queries.reshape(n_texts, -1, n_query, attention.queries.shape[-1])

    def laid_out(tensor: Tensor, n_rows: int) -> Tensor:
        heads = tensor.float().reshape(n_texts, -1, n_rows, tensor.shape[-1])
        return heads.repeat_interleave(queries.shape[1] // heads.shape[1], dim=1)

    return {
        "queries": queries.float(),
        "keys": laid_out(attention.keys, n_key),
        "values": laid_out(attention.values, n_key),
        "scale": torch.tensor(attention.scale if math.isfinite(attention.scale) else 0),
        "mask": laid_out(attention.mask[..., :n_key], n_query),  # without any sink's column
        "pattern": laid_out(attention.pattern, n_query),
    }


def _mask_form(mine: Tensor, theirs: Tensor) -> str:
    widths = [int(mask.sum(-1).max()) for mask in (mine, theirs)]
    bands = [torch.ones_like(mine).tril().triu(1 - width) for width in widths]
    if mine.equal(bands[0]) and theirs.equal(bands[1]):
        return (
            f"the window's edge differs. A query reads up to {widths[0]} keys, and in the "
            f"reference up to {widths[1]}"
        )
    first = tuple((mine != theirs).nonzero()[0].tolist())
    who = "the layer" if mine[first] else "the reference"
    return f"only {who} lets query {first[2]} read key {first[3]}"
