"""Lesson 17: attention's backward pass, and the norm that bounds its scores."""

from torch import Tensor

from course_utils.core._head import attention
from course_utils.core.checks import checked

__all__ = ["softmax_backward", "attention_backward", "rms_norm"]


@checked()
def softmax_backward(pattern: Tensor, d_pattern: Tensor) -> Tensor:
    """The loss's gradient for each score, from its gradient for each attention weight.

    Use no autograd.
    pattern, d_pattern: (..., n_query, n_key)  ->  the same shape
    """
    average = (pattern * d_pattern).sum(dim=-1, keepdim=True)
    return pattern * (d_pattern - average)


@checked()
def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, d_output: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients for the inputs of causal attention, from the gradient for its output.

    Use no autograd.
    q: (batch, n_query, d_head),  k: (batch, n_key, d_head),  v: (batch, n_key, d_value),
    d_output: (batch, n_query, d_value)  ->  d_q,  d_k,  d_v, each shaped like its input
    """
    _, pattern = attention(q, k, v)
    d_v = pattern.transpose(-2, -1) @ d_output
    d_scores = softmax_backward(pattern, d_output @ v.transpose(-2, -1))
    d_products = d_scores / q.shape[-1] ** 0.5
    return d_products @ k, d_products.transpose(-2, -1) @ q, d_v


@checked()
def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    """Divide each vector by the root of (its mean square + 1e-6), and multiply by the gain.

    The result has x's dtype, and must be right even for float16 entries in the hundreds.
    x: (..., width),  gain: (width,)  ->  (..., width)
    """
    wide = x.float()
    mean_square = wide.square().mean(dim=-1, keepdim=True)
    return (gain * wide / (mean_square + 1e-6).sqrt()).to(x.dtype)
