"""What the names of columns usually mean: a label, a score, the truth or a prediction."""

import re
import unicodedata

# The second group of each counts only when the first is absent: beside a probability,
# "prediction" is usually the predicted class.
USUAL_NAMES = {
    "label": (
        "label labels y y_true target truth ground_truth true_label actual 标签 真实标签",
        "class outcome obs",
    ),
    "score": (
        "score scores y_score prob proba probability y_prob y_proba y_pred_proba 分数 得分 概率",
        "prediction predictions pred y_pred logit",
    ),
}
# Some tools give these names to the predicted class.
VAGUE_LABELS = ("label", "labels", "class")
_CLASS_WORDS = {"label", "labels", "class", "y", "is", "value"}
_TRUTH_WORDS = {"truth", "groundtruth", "true", "ytrue", "gold", "golden", "gt", "actual", "target"}
_TRUTH_WORDS |= {"real", "human", "expected", "observed", "reference", "annotation", "annotated"}
_PREDICTED_WORDS = {"pred", "preds", "predict", "predicted", "prediction", "predictions", "hat"}
_PREDICTED_WORDS |= {"yhat", "ypred", "model", "output", "assigned", "scored", "top"}
_SOUNDS_LIKE_A_SCORE = re.compile("prob|score|confidence", re.IGNORECASE)


def usual_columns(role: str, names: list[str]) -> list[str]:
    """The names that could be the "label" or the "score". Only one alone may be taken for it."""
    for rank, group in enumerate(map(str.split, USUAL_NAMES[role])):
        found = [name for name in names if name_key(name) in group]
        found = found or [name for name in names if name_key(name.split(".")[-1]) in group]
        if found and rank and role == "score":
            found += filter(_SOUNDS_LIKE_A_SCORE.search, names)
        if found and role == "label" and name_key(found[0]) in (*VAGUE_LABELS, "y"):
            found += filter(_says_true_class, names)
        if found:
            return list(dict.fromkeys(found))
    return []


def name_key(name: str) -> str:
    """One spelling for "Y True", "y_true" and " y-true"."""
    plain = unicodedata.normalize("NFKC", name).casefold().strip("\ufeff\u200b \t\r\n")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", plain)


def is_truth_name(name: str) -> bool:
    """Whether a column's name suggests the true class."""
    words = name_words(name)
    suggests = (
        words & {*_TRUTH_WORDS, "label", "labels"} or words & {"class", "outcome", "obs"} == words
    )
    return (
        bool(suggests) and not words & _PREDICTED_WORDS and name_key(name) not in VAGUE_LABELS[:2]
    )


def is_predicted_name(name: str) -> bool:
    """Whether a column's name says no more than "the predicted class", or "label"."""
    words = name_words(name)
    says_so = words & _PREDICTED_WORDS or name_key(name) in VAGUE_LABELS[:2]
    return bool(says_so) and words <= _PREDICTED_WORDS | _CLASS_WORDS


def _says_true_class(name: str) -> bool:
    """Whether a name, such as "gold_label", can mean little but the true class."""
    words = name_words(name)
    if words & (_TRUTH_WORDS | {"correct", "test"}) and words & {"label", "labels", "class", "y"}:
        return words <= _TRUTH_WORDS | _CLASS_WORDS | {"correct", "test", "ground"}
    return words in ({"groundtruth"}, {"ground", "truth"}, {"ytrue"}, {"gold"}, {"gt"})


def likely_columns(role: str, names: list[str]) -> list[str]:
    """The names to suggest for a role, when none is a usual one."""
    if role == "label":
        return list(filter(is_truth_name, names))
    scores = list(filter(_SOUNDS_LIKE_A_SCORE.search, names))
    return scores or [name for name in names if re.search("pred|logit|risk", name, re.IGNORECASE)]


def name_words(name: str) -> set[str]:
    """The words of "isFraud" or "is_fraud"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return set(re.findall(r"[^\W_]+", name_key(spaced)))
