"""Finding the metrics and the counters in one line of text, each with its label."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from sweeplaw_trainers.contract.metrics import MOST_METRICS
from sweeplaw_trainers.contract.names import words as split_identifier
from sweeplaw_trainers.logs import vocabulary
from sweeplaw_trainers.logs.labels import Label, select_label_words
from sweeplaw_trainers.logs.numbers import CONTINUATION, NUMBER
from sweeplaw_trainers.logs.vocabulary import SPLITS, Counter, find_counter, find_split, is_quality_name

type Span = tuple[int, int]

_NAMED_UNITS = frozenset({"dB", "m", "cm", "mm", "ms", "s", "sec", "min", "MB", "GB", "MiB", "GiB"})
_MAX_BARE_NUMBER_COUNT = 64
_IGNORED_CONTEXT = (vocabulary.STOP_WORDS | vocabulary.UNITS) - vocabulary.CLOSING_WORDS
_SERIES_INDEX = r"(?:class|task|fold|rank|split|dataset|layer|worker|seed|run|trial)"
_NOISE = re.compile(
    r"""(?x)
    ^[IWEF]\d{4}\ [^\]]*\]                                              # the prefix of glog
    | \b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b
    | \b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[ /-]+\d+\b
    | (?<![\w.@-])\d{1,4}(?P<dash>[-/])\d\d?(?P=dash)\d{2,4}T?          # a date
    | (?<![\w.@-])\d\d[-/]\d\d(?=\ \d\d:\d\d)
    | (?<![\d.@-])(?<![^\WT])\d+:\d\d(?::\d\d(?:[.,:]\d+)?)?(?![\d.])(?:\ ?[AP]M\b|Z\b)?  # a time
    | \b\w+://\S+ | (?<![\w/>)\]])\.{0,2}/[\w.-]+/[^\s,'"]*             # a URL or a path
    | (?<![\w./=-])[\w./=-]++(?<=\.py)(?::\ ?\d+|\ \d+(?=\))|\[line:\d+\])?
    | (?<![\w./=-])[\w./=-]+\.(?:pth?|ckpt|h5|hdf5|keras|bin|json|tar|pkl)\b
    | \b(?:INFO|DEBUG|WARNING|WARN|CRITICAL)\b
    | \b(?:device|dtype|grad_fn|shape)=(?:<[^>]*>|\(\)|[^\s,)]+)
    """
)
_WRAPPER = re.compile(r"\b(?:tensor|tf\.Tensor|[aA]rray|(?:np|numpy)\.\w+)\(")
_TOP_K = re.compile(r"(?i)(?<=\btop) (?=\d)")
_SERIES_LABEL = re.compile(
    rf"(?i)\b{_SERIES_INDEX}(?:[_-]|[ :=#]{{0,2}})\d+(?:/\d+)?(?![\w.])(?=.*[a-z].*\d)"
)
_NUMBER = re.compile(
    r"(?:(?<![\w@.])(?<![\w@.]-)(?<![\w@]\.\d:)|(?i:(?<=epoch)|(?<=step)|(?<=iter))[-_]?(?=\d))"
    rf"{NUMBER}(?P<suffix>(?:[^\W\d]|{CONTINUATION})(?:[\w/]|{CONTINUATION})*| ?%)?"
)
_SEPARATOR = re.compile(
    r"""\s*(?:(?P<explicit>[-=]+>|[:=]+|\b(?:is|was|of)\b:?)|\.{3,}|-\s|\|(?=\s))?[\s\[('"#]*$"""
)
_QUOTED_KEY = re.compile(r"""(['"])([^'"]{1,200})\1$""")
_BRACES = re.compile(r"""(?:(?:['"]([^'"]+)['"]|\b(\w+_\w+))\s*:\s*)?\{|\}""")
_DELIMITER = re.compile(r"[,;|:=\[\]{}\t*<>!│#]| -+ |\. |\s{2,}|\((?![^()]*\))")
_WORD = re.compile(r"[^\W\d](?:[\w/@.+-]*\w)?(?:'s\b)?")
_SPLIT_NAMES = "|".join(SPLITS)
_TRAILING_SPLIT = re.compile(rf"(?i)\s*(?:\(|(?:on|for) (?:the )?)({_SPLIT_NAMES})\b\)?")
_SPLIT_PAIR = re.compile(rf"""(?i)\b(?:mode|split|phase|stage)['"]?\s*[:=]\s*['"]?({_SPLIT_NAMES})\b""")
_NOT_A_VALUE = re.compile(r"(?<=%) ?[|━]|\s*[-=]+>")
"""After a number: it is a progress bar's percentage, or the old value in `0.5 -> 0.4`."""
_ABBREVIATED_STEP = re.compile(r"[\s|]*[ist][:=] ?")
_REST_OF_A_VALUE = re.compile(r" \d{3}(?![\d/-])| +\d+\.\d")
"""After an integer: the rest of `1 234.5`, or the value that the integer only indexes."""
_COUNT_UNIT = re.compile(r"(?i) (epoch|step|iteration|update)s\b")
_PROGRESS_BAR = re.compile(r"\d%\||\|\||\[=+\]|━")
_COCO_SUMMARY = re.compile(r"\((A[PR])\) @\[ IoU=(\S+) *\| area= *(\w+) \| maxDets= *(\d+) \] = ")


class Value(NamedTuple):
    label: Label
    span: Span
    """Of the number, or of the whole fraction."""
    parenthesized: Span | None = None
    """The second number of `0.41 (1.11)`."""


@dataclass
class Layout:
    values: list[Value] = field(default_factory=list)
    counters: dict[Counter, Span] = field(default_factory=dict)
    total: Span | None = None
    """The total of the batch counter."""
    context: list[str] = field(default_factory=list)
    """The words before the first value that are no label."""
    split_word: str = ""
    is_progress_bar: bool = False
    has_running_averages: bool = False
    has_second_values: bool = False
    """Whether values have another in parentheses, as those of a batch do."""
    number_spans: list[Span] = field(default_factory=list)
    """With the noise, the spans whose digits change no label."""
    bare_number_count: int = 0


def analyze_line(line: str) -> Layout:
    """Return the layout of `line`. Its spans are offsets into `line`."""
    if match := _COCO_SUMMARY.search(line):
        name = "{}_{}_{}_{}".format(*match.groups())
        number = _NUMBER.match(line, match.end())
        spans = [number.span("number")] if number else []
        return Layout([Value(Label(name), span) for span in spans], number_spans=spans)
    return _LineAnalyzer(line).analyze()


class _LineAnalyzer:
    """Visits the numbers from left to right. The text since the previous number labels the next one."""

    def __init__(self, line: str) -> None:
        self._layout = Layout(is_progress_bar=bool(_PROGRESS_BAR.search(line)))
        self._series_labels: list[str] = []
        # Every replacement keeps the length, so that offsets stay valid.
        text = _NOISE.sub(self._mask_noise, line)
        text = _WRAPPER.sub(lambda match: " " * len(match[0]), text)
        self._text = _SERIES_LABEL.sub(self._mask_series_label, _TOP_K.sub("-", text))
        self._active_split = ""
        self._dictionary_keys: list[str] = []
        self._pending_words: list[str] = []
        """The start of a label that a number interrupts, as in `accuracy at step 5: 0.9`."""
        self._unlabelled_counters: list[re.Match[str]] = []
        self._list_length = 0
        self._has_leading_decimal = False

    def analyze(self) -> Layout:
        layout, end = self._layout, 0
        for number in _NUMBER.finditer(self._text):
            layout.number_spans.append(number.span())
            self._read_number(self._text[end : number.start()], number)
            end = number.end()
            if layout.bare_number_count > _MAX_BARE_NUMBER_COUNT or len(layout.values) > MOST_METRICS:
                # The rest is an array or a dump, and is not read.
                layout.number_spans.append((end, len(self._text)))
                end = len(self._text)
                break
        self._read_trailing_text(self._text[end:])
        self._assign_unlabelled_counters()
        layout.context += self._series_labels
        is_averaged = "batch" in layout.counters or "averaged" in layout.context
        layout.has_second_values = any(value.parenthesized for value in layout.values)
        if is_averaged and layout.has_second_values:
            layout.has_running_averages = True
            layout.values = [Value(value.label, value.parenthesized or value.span) for value in layout.values]
        return layout

    def _mask_noise(self, match: re.Match[str]) -> str:
        self._layout.number_spans.append(match.span())
        return "|" + "\t" * (len(match[0]) - 1)

    def _mask_series_label(self, match: re.Match[str]) -> str:
        self._series_labels.append("".join(split_identifier(match[0].partition("/")[0])))
        return " " * len(match[0])

    def _read_number(self, gap: str, number: re.Match[str]) -> None:
        gap = self._consume_trailing_split(gap)
        if self._read_parenthesized(gap, number) or self._read_list_item(gap, number):
            return
        # A pattern anchored at the end is slow on long text.
        separator = _SEPARATOR.search(gap, max(len(gap) - 40, 0))
        assert separator is not None
        preceding, phrase, is_quoted = self._split_gap(gap[: separator.start()])
        self._read_context(_WORD.findall(preceding))
        words = [phrase.strip().replace(" ", "_")] if is_quoted else _WORD.findall(phrase)
        pending, self._pending_words = self._pending_words, []
        # With the unit in its name, 900ms is not compared with 1.2s.
        has_named_unit = bool(words) and number["suffix"] in _NAMED_UNITS and not number["total"]
        has_unit = number["suffix"] and not number["suffix"].endswith("%") and not has_named_unit
        has_suffix = has_unit or _NOT_A_VALUE.match(self._text, number.end())
        if number["suffix"] in ("epoch", "step", "iter") and number["number"].isdigit():
            self._read_context(words)
            self._set_counter("epoch" if number["suffix"] == "epoch" else "step", number)
            return
        if not number["suffix"] and self._read_counter(words, number):
            return
        is_bare = all(word.lower() in SPLITS or word.lower() in vocabulary.UNITS for word in words)
        self._layout.bare_number_count += is_bare
        if not preceding and not any(map(is_quality_name, words)):
            words = pending + words
            is_bare = is_bare and not pending
        is_integer = number["number"].replace(",", "").isdigit()
        is_explicit = bool(separator["explicit"])
        if has_suffix or not words or (is_integer and (is_bare or number["total"])):
            if not has_suffix and is_integer and number["total"] and self._is_fraction_label(words):
                self._add_value(words, number, is_explicit=is_explicit)
            else:
                self._read_unlabelled(words, number, is_integer=is_integer)
            return
        is_word_after = words[-1].lower() in vocabulary.STOP_WORDS - {"value", "set", "data"}
        if (is_word_after and not is_explicit) or number["total"]:
            self._pending_words = words
        elif not (is_integer and _REST_OF_A_VALUE.match(self._text, number.end())):
            is_identifier = is_quoted or gap[separator.start() :].startswith("=")
            self._add_value(words, number, is_explicit=is_explicit, is_identifier=is_identifier)

    @staticmethod
    def _is_fraction_label(words: list[str]) -> bool:
        """`top1/top5: 70/90` is a pair of values, and `Accuracy: 70/90` is a fraction."""
        return any(is_quality_name(word) and "/" not in word for word in words[-2:])

    def _split_gap(self, gap: str) -> tuple[str, str, bool]:
        """Return the text before the label, the label, and whether that is a dictionary's key."""
        for brace in _BRACES.finditer(gap):
            if brace[0] == "}":
                del self._dictionary_keys[-1:]
            else:
                self._dictionary_keys.append(brace[1] or brace[2] or "")
        if key := _QUOTED_KEY.search(gap):
            name = (
                key[2] if find_counter(key[2]) else ".".join([*filter(None, self._dictionary_keys), key[2]])
            )
            # The other keys of a dictionary are no context.
            return "" if self._dictionary_keys else gap[: key.start()], name, True
        delimiters = list(_DELIMITER.finditer(gap))
        start = delimiters[-1].end() if delimiters else 0
        if delimiters and delimiters[-1][0] == "=" and " " in gap[start:]:
            # The first word is the value of the previous pair.
            start = gap.index(" ", start)
        return gap[:start], gap[start:], False

    def _consume_trailing_split(self, gap: str) -> str:
        """Apply the split of `0.9 (val)` or of `split=val` to the values before it."""
        trailing = _TRAILING_SPLIT.match(gap) if self._layout.values else None
        if match := trailing or _SPLIT_PAIR.search(gap):
            self._layout.values = [
                value._replace(label=replace(value.label, split_word=match[1].lower()))
                if not find_split(value.label.name)
                else value
                for value in self._layout.values
            ]
            if not trailing:
                self._active_split = self._layout.split_word = match[1].lower()
        return gap[trailing.end() :] if trailing else gap

    def _read_parenthesized(self, gap: str, number: re.Match[str]) -> bool:
        values = self._layout.values
        if not (values and gap.strip() == "(" and self._text[number.end() :].lstrip().startswith(")")):
            return False
        is_adjacent = not self._text[values[-1].span[1] : number.start() - len(gap)].strip(" %")
        has_same_unit = (number["suffix"] or "") == self._text[values[-1].span[1] : number.start() - len(gap)]
        if is_adjacent and has_same_unit and "." in number["number"]:
            values[-1] = values[-1]._replace(parenthesized=number.span("number"))
        return True

    def _read_list_item(self, gap: str, number: re.Match[str]) -> bool:
        """Name the values of `recall: [0.1, 0.2]` recall_1 and recall_2."""
        values = self._layout.values
        if not values or gap.strip() not in ("", ",") or number.start() - len(gap) != values[-1].span[1]:
            self._list_length = 0
            return False
        is_list = self._list_length or self._text[: values[-1].span[0]].rstrip().endswith("[")
        if not is_list or number["suffix"] or number["total"]:
            return False
        label = values[-1].label
        if not self._list_length:
            self._list_length, label = 1, replace(label, text=f"{label.text}_1")
            values[-1] = Value(label, values[-1].span)
        self._list_length += 1
        text = f"{label.text.rpartition('_')[0]}_{self._list_length}"
        values.append(Value(replace(label, text=text), number.span("number")))
        return True

    def _read_context(self, words: list[str]) -> None:
        for previous_word, word in pairwise(["", *map(str.lower, words)]):
            if word in SPLITS:
                # `Test evaluation` names the test split.
                if not (word.startswith("eval") and previous_word in SPLITS):
                    self._active_split = self._layout.split_word = word
            elif not (self._layout.values or word in _IGNORED_CONTEXT or re.search(r"\d", word)):
                self._layout.context.append(word)

    def _read_counter(self, words: list[str], number: re.Match[str]) -> bool:
        """Record `number` if `words`, or the unit after it, name a counter."""
        index = next((i for i in reversed(range(len(words))) if words[i].lower() not in SPLITS), None)
        counter = None if index is None else find_counter(words[index])
        previous_word = words[index - 1].lower() if index else ""
        if _ABBREVIATED_STEP.fullmatch(self._text, 0, number.start()):
            counter = "step"
        if words and words[-1].lower() == "after" and (unit := _COUNT_UNIT.match(self._text, number.end())):
            counter = find_counter(unit[1])
        is_whole = number["number"].replace(",", "").isdigit()
        is_count = is_whole or (counter == "epoch" and number["number"][0].isdigit())
        if index is None or not counter or not is_count or previous_word in ("per", "every", "max", "start"):
            return False
        if previous_word == "global":
            counter = "global_step"
        # `eval iter 2` counts the batches of one evaluation.
        if counter == "step" and find_split(f"{previous_word} {words[index]}") in ("val", "test"):
            counter = "batch"
        self._pending_words = words[:index] if any(map(is_quality_name, words[:index])) else []
        self._read_context(words[:index] + words[index + 1 :])
        if previous_word not in vocabulary.RECORD_WORDS or not self._layout.values:
            self._set_counter(counter, number)
        return True

    def _set_counter(self, counter: Counter, number: re.Match[str]) -> None:
        if counter not in self._layout.counters:
            self._layout.counters[counter] = number.span("number")
            if counter == "batch" and number["total"]:
                self._layout.total = number.span("total")

    def _read_unlabelled(self, words: list[str], number: re.Match[str], *, is_integer: bool) -> None:
        if not any(map(vocabulary.is_metric_name, words)):
            self._read_context(words)
        is_leading = not self._layout.values
        self._has_leading_decimal |= is_leading and not words and not is_integer and not number["suffix"]
        follows = self._text[number.end() :].lstrip()[:1]
        is_delimited = number["total"] or follows in ("]", "[", ":", ",", "|") or number.start() == 0
        if is_integer and not number["suffix"] and is_delimited and (is_leading or number["total"]):
            self._unlabelled_counters.append(number)

    def _assign_unlabelled_counters(self) -> None:
        """Of two, as in `[3][10/20]`, the first is the epoch."""
        counters = self._unlabelled_counters[-2:]
        if len(counters) == 2:
            self._set_counter("epoch", counters[0])
        if counters:
            self._set_counter("batch", counters[-1])

    def _add_value(
        self, words: list[str], number: re.Match[str], *, is_explicit: bool, is_identifier: bool = False
    ) -> None:
        label_words = select_label_words(words, is_identifier=is_identifier)
        split_words = [word.lower() for word in words if word.lower() in SPLITS]
        previous_split = self._active_split
        self._read_context([word for word in words if word not in label_words])
        text = "_".join(word.removesuffix("'s") for word in label_words)
        values = self._layout.values
        if not text:
            # In `loss: train 0.3, val 0.4` the metric's name stands once, at the start.
            text = next(filter(is_quality_name, reversed(self._layout.context)), "")
        elif values and set(split_identifier(text)) <= vocabulary.QUALIFIERS:
            text = f"{text}_{values[-1].label.text}".rstrip("_")
        if find_split(text):
            split_word = ""
            if find_split(text) != SPLITS.get(self._active_split):
                self._active_split = ""
        elif split_words or self._active_split != previous_split or not values:
            split_word = self._active_split
        else:
            is_splitless = not vocabulary.SPLITLESS_WORDS.isdisjoint(split_identifier(text))
            # In `train loss 0.3 holdout loss 0.4` an unknown word names another split.
            has_own_split = bool(label_words[1:]) and any(
                value.label.text == label_words[-1] for value in values
            )
            split_word = "" if is_splitless or has_own_split else self._active_split
        if text and number["suffix"] in _NAMED_UNITS:
            text = f"{text}_{number['suffix']}"
        label = Label(text, split_word, bool(split_words), is_explicit)
        if label.name:
            values.append(
                Value(label, (number.start("number"), max(number.end("number"), number.end("total"))))
            )

    def _read_trailing_text(self, text: str) -> None:
        layout = self._layout
        words = _WORD.findall(self._consume_trailing_split(text))
        if not layout.values:
            self._read_context(words)
        elif self._has_leading_decimal and any(map(is_quality_name, words[:2])):
            # In `0.45 loss 0.9 accuracy` each label follows its value.
            layout.values = [value for value in layout.values if value.label.is_explicit]
