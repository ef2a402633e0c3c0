"""What a reader needs beside the numbers: the past events behind them, and the reasons for doubt."""

from typing import Any

import numpy as np

from wgpnn_fast.forecasting.questions import Question
from wgpnn_fast.history.index import History
from wgpnn_fast.runs.run import Run

SUPPORTING_EVENTS = 3
RECENT_STEPS = 30


def fact_names(history: History, entity: int, relation: int, answer: int | None) -> dict[str, Any]:
    """Subject, relation and object as the data has them, whichever way the relation was asked."""
    events = history.events
    ends = [events.entities[entity], None if answer is None else events.entities[answer]]
    subject, object = ends if relation < history.relation_count else reversed(ends)
    return {
        "subject": subject,
        "relation": events.relations[relation % history.relation_count],
        "object": object,
    }


def support(history: History, question: Question, answer: int) -> dict[str, Any]:
    """How often this very event happened, and its last few times, then other events between the two."""
    steps, relations = history.link_events(question.entity, answer, question.cutoff)
    same = relations == question.relation
    others = ~same
    if answer == question.entity:  # the index holds such an event from both of its ends
        others &= relations < history.relation_count
        others &= relations != question.relation % history.relation_count
    latest = [index for kind in (same, others) for index in np.flatnonzero(kind)[::-1][:SUPPORTING_EVENTS]]
    events = [
        fact_names(history, question.entity, int(relations[index]), answer)
        | {"time": history.events.axis.label(int(steps[index]))}
        for index in latest[:SUPPORTING_EVENTS]
    ]
    return {"past_events": int(same.sum()), "support": events}


def activity(history: History, question: Question) -> dict[str, Any]:
    """How often the pair has any event before the cut-off. The probabilities assume that one happens."""
    steps, _ = history.pair_events(question.entity, question.relation, question.cutoff)
    active = steps[np.diff(steps, prepend=steps[:1] - 1) > 0]
    span = question.cutoff - int(history.events.facts[0, 3])
    recent = min(RECENT_STEPS, span)
    return {
        "events": len(steps),
        "steps": span,
        "active_steps": len(active),
        "recent_steps": recent,
        "recent_active_steps": int((active >= question.cutoff - recent).sum()),
        "last": history.events.axis.label(int(steps[-1])) if len(steps) else None,
    }


def doubts(run: Run, question: Question) -> list[str]:
    """Sentences that say why this forecast deserves less trust than its numbers suggest."""
    axis, split = run.events.axis, run.events.split
    sentences = run.calibration.warnings(question.last - question.cutoff)
    if question.cutoff < split.valid_start:
        sentences.append(
            f"The cut-off lies inside the training data, which runs to {axis.label(split.valid_start - 1)}. "
            "The model has learnt from later events, so this back-test flatters it."
        )
    elif question.cutoff < split.test_start:
        sentences.append(
            f"The cut-off lies inside the validation data, which runs to {axis.label(split.test_start - 1)}. "
            "Later events chose the epoch and the calibration, so this back-test may flatter them."
        )
    return sentences + unfinished(run)


def unfinished(run: Run) -> list[str]:
    return (
        [] if run.finished else ["The run's training is unfinished. Complete it with wgpnn train --resume."]
    )
