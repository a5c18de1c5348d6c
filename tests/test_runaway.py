"""A translation is cut only if it loops or far outgrows its source, and then it is not kept."""

import csv
import random
import re
from itertools import permutations

import pytest

from edge_runtime.aids import Aids
from edge_runtime.cloud.chat import Question
from edge_runtime.cloud.transport import CloudError
from edge_runtime.data import shipped
from edge_runtime.settings import Settings
from edge_runtime.text.hypothesis import make_units, text_of
from edge_runtime.text.units import UNSPACED
from edge_runtime.translator.engine import Hop, Request, is_cut
from edge_runtime.translator.resolver import Resolver, Sentence
from edge_runtime.translator.runaway import without_runaway

RIGHT_PAIRS = [
    ("en", "ja", "Sorry.", "大変申し訳ございませんでした。"),
    ("en", "th", "Our team will visit the factory tomorrow.", "ทีมงานของเราจะเดินทางไปเยี่ยมชมโรงงานในวันพรุ่งนี้"),
    ("tr", "en", "Gelemeyeceğim.", "I will not be able to come."),
    ("ko", "en", "괜찮아요.", "That is quite all right."),
    ("zh", "de", "请进。", "Bitte kommen Sie doch herein."),
    ("en", "zh", "Anna Kowalczyk works at Northwind Traders.", "Anna Kowalczyk 在 Northwind Traders 工作。"),
    ("en", "de", "No, no, no, no, no, no!", "Nein, nein, nein, nein, nein, nein, nein!"),
    ("de", "en", "Wählen Sie 444444.", "Dial four four four four four four."),
    ("en", "zh", "Ha ha, good one.", "哈哈哈哈，说得好。"),
]


def units(text):
    pieces = re.findall(rf"\s*(?:[{UNSPACED}]|[^\s{UNSPACED}]+)", f" {text}")
    return make_units(pieces, pieces, [0] * len(pieces), [1] * len(pieces))[1]


def starter_pairs():
    for path in shipped("cache").glob("*.tsv"):
        for row in csv.DictReader(path.read_text().splitlines(), dialect="excel-tab"):
            yield from ((source, target, row[source], row[target]) for source, target in permutations(row, 2))


def test_no_right_translation_is_cut_or_refused():
    backwards = [(target, source, meant, said) for source, target, said, meant in RIGHT_PAIRS]
    for source, target, said, meant in [*RIGHT_PAIRS, *backwards, *starter_pairs()]:
        assert without_runaway(said, [], units(meant)) == units(meant)
        assert Question(said, source, target).rest_of(meant).strip() == meant


def test_a_cloud_answer_in_the_script_of_the_source_is_refused():
    with pytest.raises(CloudError, match="not in Chinese"):
        Question("The dog sleeps in the garden.", "en", "zh").rest_of("Sorry, I cannot help with the garden.")


@pytest.mark.parametrize(
    ("source", "said", "kept"),
    [
        ("I like the red house a lot", "Ich mag das Haus das Haus das Haus das Haus", "Ich mag das Haus"),
        ("I like the red house a lot", "我喜欢房子房子房子房子", "我喜欢房子"),
        ("I said no, no, no to all of them", "nein " * 12, "nein nein nein"),
        (
            "Yes",
            "Ja das ist eine gute Frage und ich danke Ihnen dafür",
            "Ja das ist eine gute Frage und ich danke Ihnen",
        ),
    ],
)
def test_a_runaway_is_cut(source, said, kept):
    result = without_runaway(source, [], units(said))
    assert (text_of(result).strip(), is_cut(result)) == (kept, True)


@pytest.mark.parametrize("seed", range(30))
def test_any_loop_is_cut_after_its_first_copy_or_the_committed_words(seed):
    rng = random.Random(seed)
    start = [f"start{letter}" for letter in "abcdef"[: rng.randrange(6)]]
    block = [f"loop{letter}" for letter in "abcdefghijkl"[: rng.randrange(1, 12)]]
    whole = units(" ".join(start + block * 8))
    committed_count = rng.randrange(len(start) + 2 * len(block))
    result = without_runaway("x" * 400, whole[:committed_count], whole[committed_count:])
    assert is_cut(result)
    assert result[:-1] == whole[committed_count : len(start) + len(block)]


class Looping:
    def translate(self, requests, source, target, *, aligned=False):
        return [units("Der Hund und der Hund und der Hund und der Hund und") for _ in requests]


def test_cut_text_is_not_learned():
    resolver = Resolver(Hop("en", "de", Looping()), Aids(Settings("en", ("de",)), None))
    for _ in range(2):
        (answer,) = resolver.finish([Sentence("The dog and the cat sleep.")], None)
        assert (answer.text, answer.origin) == (" Der Hund und", "local")


def test_an_engine_that_runs_out_of_tokens_says_so(t5, monkeypatch):
    request = Request("The dog sleeps in the garden.")
    assert not is_cut(t5.translate([request], "en", "de")[0])
    monkeypatch.setattr("edge_runtime.translator.seq2seq._most_tokens", lambda *_: 5)
    assert is_cut(t5.translate([request], "en", "de")[0])
