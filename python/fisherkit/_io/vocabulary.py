"""The recognized numbers, labels and column names, and how messages print them."""

import re
from collections.abc import Iterable

# Any binary column may hold the generic labels. Only class labels use the domain's terms.
DOMAIN_POSITIVES = {"target", "tgt", "tar", "bonafide", "genuine", "mated", "client"}
DOMAIN_NEGATIVES = {"nontarget", "nontgt", "imp", "impostor", "imposter", "nonmated", "spoof"}
DOMAIN_LABELS = DOMAIN_POSITIVES | DOMAIN_NEGATIVES
BOOLEANS = {"1", "0", "-1", "true", "false", "t", "f", "yes", "no", "y", "n"}
POSITIVES = DOMAIN_POSITIVES | {
    *("1", "true", "t", "yes", "y", "positive", "pos", "same", "match", "real", "live")
}
NEGATIVES = DOMAIN_NEGATIVES | {
    *("negative", "neg", "non", "different", "diff", "nonmatch", "mismatch", "fake", "attack")
}
LABELS = POSITIVES | NEGATIVES | BOOLEANS
MISSING_LABELS = {"", "na", "n/a", "#n/a", "nan", "null", "?"}  # "none" and "-" may name a class
MISSING_VALUES = MISSING_LABELS | {"none", "-", "-nan", "error"}

SIDES = ("enroll", "test")
# Each pattern must match a whole header name, in lower case and with "_" between its words.
_ROLE_PATTERNS = {
    "score": "scores?|y_score|sc|llr|similarity",
    "label": "labels?|lab|y_true|(ground_?)?truth|target_?type|is_(target|genuine|bonafide)",
    "label_alias": "key|target",  # also common names of IDs
    "label_candidate": "class|same",  # also common names of decisions and conditions
    "enroll": "(enroll?(ment)?|model|ref(erence)?|gallery)(_?id|_file)?",
    "test": "(test|probe|segment|com|query)(_?id|_file)?",
    "id": "(.*_)?id|file(_?name)?|path|utt(erance)?|trial|speaker|spk|subject",
    "decision": "decision|pred(icted|iction)?|(is_)?correct",
    "condition": "duration|quality|threshold|gender|sex|channel|side|fold|split",
}
_NUMBER = re.compile(
    r"[-+\u2212]?((\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?|inf|infinity)", re.IGNORECASE | re.ASCII
)


def normalize_name(name: str) -> str:
    return re.sub(r"[-_ ]+", "_", name.casefold())


def split_words(name: str) -> list[str]:
    """Split a name in snake_case, kebab-case or camelCase into lower-case words."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)]


def names_negative_class(name: str) -> bool:
    """Return whether a column name contains a negative label, in any inflection, or a negation."""
    stems = (label for label in NEGATIVES if len(label) > 3)
    has_stem = any(stem in normalize_label(name) for stem in stems)
    return has_stem or not {*NEGATIVES, "not"}.isdisjoint(split_words(name))


def get_header_role(name: str) -> str | None:
    name = normalize_name(name)
    return next((role for role, names in _ROLE_PATTERNS.items() if re.fullmatch(names, name)), None)


def parse_number(cell: str) -> float | None:
    if _NUMBER.fullmatch(cell) is None:
        return None
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def normalize_label(cell: str) -> str:
    """Return one spelling for "Non-Target" and "nontarget", and for "1.0" and "1"."""
    if (number := parse_number(cell)) is not None:
        return f"{number + 0.0:.17g}"
    return re.sub("[-_ ]", "", cell.casefold()) or cell


def classify_cell(cell: str) -> str:
    """Return "number", "boolean", "label" or "text"."""
    if parse_number(cell) is not None:
        return "number"
    label = normalize_label(cell)
    return "boolean" if label in BOOLEANS else "label" if label in LABELS else "text"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[object], max_count: int = 20) -> str:
    names = list(map(str, items))
    return ", ".join(names[:max_count]) + ", ..." * (len(names) > max_count)


def quote_text(text: str, max_length: int = 120) -> str:
    return repr(text[:max_length] + "..." * (len(text) > max_length))
