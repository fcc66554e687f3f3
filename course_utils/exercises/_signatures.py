"""Whether an answer can be called in every way that the lessons call it."""

import inspect
from collections.abc import Callable

import torch

from course_utils.exercises._exercise import Exercise


def heading(exercise: Exercise) -> str:
    parameters = inspect.signature(exercise.reference).parameters.values()
    plain = (str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
    return f"def {exercise.name}({', '.join(plain)})"


def signature_problem(exercise: Exercise, answer: Callable) -> str | None:
    """Required arguments may have any names. Optional ones are also passed by name."""
    if inspect.isclass(answer):
        return "This is a class, and the exercise is a function."
    try:
        theirs = inspect.signature(
            answer.forward if isinstance(answer, torch.nn.Module) else answer
        )
    except (TypeError, ValueError):  # some of torch's own functions do not tell
        return None
    ours = inspect.signature(exercise.reference).parameters.values()
    optional = {p.name: p.default for p in ours if p.default is not p.empty}
    required = [None] * (len(ours) - len(optional))
    try:
        theirs.bind(*required)
        theirs.bind(*required, **optional)
        theirs.bind(*required, *optional.values())
    except TypeError:
        return f"Yours takes `({', '.join(theirs.parameters)})`, which is not how it is called."
    return None


def changed_default(exercise: Exercise, answer: Callable) -> str | None:
    """An optional argument whose default is not the exercise's."""
    theirs = inspect.signature(answer).parameters if inspect.isfunction(answer) else {}
    for name, ours in inspect.signature(exercise.reference).parameters.items():
        if ours.default is not ours.empty and name in theirs:
            default = theirs[name].default
            if isinstance(default, int | float) and default != ours.default:
                return name
    return None
