"""What a supervised run's summary means, in sentences."""

from collections.abc import Iterator

from dimscan.families.network.budgets import FEWEST_TO_TRAIN
from dimscan.io.names import listed
from dimscan.store.scores import linear_model
from dimscan.store.summary_dict import Summary
from dimscan.study.findings import creases
from dimscan.util.wording import variables

_FEW_ROWS = 100  # for validation


def findings(summary: Summary) -> Iterator[str]:
    task, rows = summary["task"], summary["rows"]["train"]
    names, rank = listed(task["targets"], 5), task["reference_rank"]
    if not task["predictable"]:
        guess = "how common each class is" if task["classes"] else "the mean"
        evidence = (
            f"The best model on the validation rows did worse than {guess} on the test rows"
            if rank
            else f"On the validation rows no model clearly beat {guess}"
        )
        yield f"Nothing was found to predict {names}, so the answer is 0 variables. {evidence}."
        if (checked := summary["rows"]["validation"]) < _FEW_ROWS:
            yield f"With only {checked} validation rows, a weak relation would go unseen."
        return
    if not summary["fits"]["total"]:
        yield (
            f"{rows} training rows are too few for a network, which takes {FEWEST_TO_TRAIN}, so "
            f"the model is {linear_model(summary)}."
        )
    elif task["linear"]:
        yield f"No network clearly beat {linear_model(summary)}, so that is the model."
    elif summary["settings"]["encoder"] != "linear":
        yield from _on_networks(task)
    last = len(summary["chosen"]["best"]) - 1
    if rank == last < task["most_variables"]:
        yield f"The error still fell at {variables(last)}, the most that were tried: more may help."
    if summary["kind"] == "fit":
        yield from _on_folding(summary)


def _on_networks(task: Summary) -> Iterator[str]:
    fix = "--encoder linear counts the weighted sums of features that it takes."
    if task["most_variables"] == 1:
        yield f"A network can compute the prediction itself, so 1 variable can serve. {fix}"
    elif task["classes"]:
        yield f"A network can set many classes side by side along one variable. {fix}"


def _on_folding(summary: Summary) -> Iterator[str]:
    yield from creases(summary, "targets")
    floor, loosest = summary["task"]["irreducible"], summary["effective_dimension"][0]
    limit = floor + loosest["tolerance"] * (1 - floor)
    fewer = (
        each for each in summary["rejected"] if each["rank"] < summary["task"]["reference_rank"]
    )
    if folded := [each["rank"] for each in fewer if each["error"] <= limit]:
        yield (
            f"With {variables(min(folded))}, a model came close only by folding back and forth "
            "through the targets. Such a code was rejected."
        )
