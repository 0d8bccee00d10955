"""The limits on metrics, and which way a metric should go, by the names that the field uses."""

import re
from typing import Literal

from sweeplaw_trainers.contract.names import words

Goal = Literal["min", "max"]

MOST_METRICS = 200
MOST_POINTS = 100_000
LONGEST_NAME = 200

_QUALITY: dict[Goal, str] = {
    "max": (
        "accuracy acc auc auroc auprc aucpr aupr ap map miou iou f1 fscore fbeta precision recall "
        "sensitivity specificity dice jaccard r2 rsquared r_squared explained_variance mcc matthews kappa "
        "pearson spearman correlation bleu sacrebleu rouge rougel rougelsum meteor chrf cider bertscore "
        "exact_match em ndcg mrr hit_rate hits psnr ssim snr sdr reward return returns win_rate "
        "success_rate elbo likelihood silhouette"
    ),
    "min": (
        "loss error err perplexity ppl mse rmse mae mape smape msle rmsle nll logloss cross_entropy "
        "crossentropy bpb bpc bpd bits_per_byte wer cer ter eer fid kid lpips ece brier deviance regret "
        "hausdorff"
    ),
}
_COST: dict[Goal, str] = {
    "max": "throughput per_second per_sec fps mfu",
    "min": "latency runtime duration time seconds cost memory",
}
# These say which way only where no other word does: a Brier score is minimised.
_VAGUE: dict[Goal, str] = {"max": "score fitness", "min": ""}
_NEGATIONS = {"neg", "negative", "minus"}
METRIC_SETTING_WORDS = frozenset(
    words(
        "weight weights type fn func function name kind mode scale coef coeff coefficient lambda alpha beta "
        "gamma factor threshold margin reduction smoothing interval every patience clip std stddev var sem "
        "rank steps epochs"
    )
)
_STEPS = {"steps", "iterations", "iters", "updates"}
_COUNTING = {"num", "n", "total", "mean", "needed", "required", "taken"}


def _named_goal(metric: str, names: dict[Goal, str]) -> Goal | None:
    """By the last metric in the name, since `accuracy_loss` is a loss."""
    own = words(metric.replace("²", "2"))
    found: list[tuple[int, Goal]] = []
    for goal, known in names.items():
        for at, word in enumerate(own):
            endings = {
                word,
                re.sub(r"\d+$", "", word),
                *("_".join(own[max(at - n, 0) : at + 1]) for n in (1, 2)),
            }
            if endings & set(known.split()):
                found.append((at, goal))
    if not found:
        return None
    at, goal = max(found)
    if METRIC_SETTING_WORDS.intersection(own[at + 1 :]) or own[0] in ("std", "rank", "mixed", "use"):
        return None
    if _NEGATIONS.intersection(own[:at]):
        return "min" if goal == "max" else "max"
    return goal


def counts_steps(metric: str) -> bool:
    """Whether it is a count of steps to a target, as `warmup_steps` is not."""
    own = words(metric)
    if not (at := next((at + 1 for at, word in enumerate(own) if word in _STEPS), 0)):
        return False
    return own[at : at + 1] in (["to"], ["until"], ["till"]) or set(own) <= _STEPS | _COUNTING


def judges_quality(metric: str) -> bool:
    """Whether it is the kind of metric that a sweep is for, as a time or a size seldom is."""
    return counts_steps(metric) or any(_named_goal(metric, names) for names in (_QUALITY, _VAGUE))


def usual_goal(metric: str) -> Goal | None:
    if counts_steps(metric):
        return "min"
    return next(filter(None, (_named_goal(metric, names) for names in (_QUALITY, _COST, _VAGUE))), None)


def odd_goal(metric: str, goal: Goal) -> str | None:
    """A warning, where the goal is against the metric's name."""
    if usual_goal(metric) in (None, goal):
        return None
    return f"The objective's goal is {goal}, though {metric} is usually {usual_goal(metric)}imised."
