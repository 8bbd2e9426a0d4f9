"""Whether two runs differ by rounding alone.

The limits are twice the most by which ggml's own two paths, int8 and BLAS, were seen to differ on
16 of these models. A wrong kernel is ten times beyond them. Finer faults are for QTUNE_CHECK.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

RELATIVE_ERROR = 0.12
LOG_PROBABILITY_ERROR = 0.72


def vectors_agree(ours: ArrayLike, stock: ArrayLike) -> bool:
    """Compares logits or embeddings, row by row."""
    error = np.linalg.norm(np.subtract(ours, stock), axis=-1)
    return bool(np.all(error < RELATIVE_ERROR * np.linalg.norm(stock, axis=-1)))


def likeliest(step: Any) -> dict[int, float]:
    return {token["id"]: token["logprob"] for token in step["top_logprobs"]}


def steps_agree(ours: Any, stock: Any) -> bool:
    """Each run's five likeliest tokens must be about as likely in the other."""
    a, b = likeliest(ours), likeliest(stock)
    return all(
        token in a and token in b and abs(a[token] - b[token]) < LOG_PROBABILITY_ERROR
        for token in [*list(a)[:5], *list(b)[:5]]
    )


def completions_agree(ours: Any, stock: Any) -> bool:
    """Compares up to the first token that differs, since later ones follow another text."""
    steps = ours["completion_probabilities"], stock["completion_probabilities"]
    assert steps[0]
    for a, b in zip(*steps, strict=True):
        if not steps_agree(a, b):
            return False
        if a["id"] != b["id"]:
            break
    return True
