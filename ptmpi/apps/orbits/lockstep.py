"""Many sequential tasks run in step, so that their questions are answered in batches.

A task is a generator: it yields a list of questions, is sent their answers, and returns its result.
"""

import itertools
from collections.abc import Callable, Generator, Iterable
from typing import Any

type Task[Result] = Generator[list[Any], list[Any], Result]


def together[Result](tasks: Iterable[Task[Result]]) -> Task[list[Result]]:
    listed, results = list(tasks), {}
    replies: dict[int, Any] = dict.fromkeys(range(len(listed)))
    while True:
        asked = {}
        for place, reply in replies.items():
            try:
                asked[place] = listed[place].send(reply)
            except StopIteration as finished:
                results[place] = finished.value
        if not asked:
            return [results[place] for place in range(len(listed))]
        answers = iter((yield list(itertools.chain(*asked.values()))))
        replies = {
            place: list(itertools.islice(answers, len(some))) for place, some in asked.items()
        }


def complete[Result](task: Task[Result], answer: Callable[[list[Any]], list[Any]]) -> Result:
    try:
        questions = next(task)
        while True:
            questions = task.send(answer(questions))
    except StopIteration as finished:
        result: Result = finished.value
        return result
