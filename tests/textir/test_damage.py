"""Whatever is done to a file, the result is a program or a `tfc.Error`."""

import os
import random
import re

import pytest
from support.irfiles import PROGRAMS

import tfc
from tfc.driver import pipeline

COUNT = int(os.environ.get("TFC_MUTATIONS", "600"))
ODD_WORDS = ["", "-1", "0", "?", "9" * 20, "1e400", "0x", "nan", "[]", '""', '"', "list<f32>", "\n", "\0", "{", "$0"]


def mutations(count):
    generator = random.Random(0)
    texts = [re.sub("//.*", "", path.read_text(encoding="utf-8")) for path in PROGRAMS]
    for _ in range(count):
        words = re.findall(r'"[^"\n]*"|[%@]?[\w.]+|\s+|.', generator.choice(texts))
        at = generator.choice([at for at, word in enumerate(words) if word.strip()])
        alike = [word for word in words if word[0] == words[at][0]]
        words[at] = generator.choice(generator.choice([alike, alike, words, ODD_WORDS]))
        yield "".join(words)


def test_mutated_programs():
    accepted = 0
    for text in mutations(COUNT):
        try:
            module = tfc.parse(text)
        except (tfc.ParseError, tfc.VerifyError) as error:
            assert error.location.line, text
            continue
        accepted += 1
        assert str(tfc.parse(str(module))) == str(module), text
        pipeline.run_passes(module, pipeline.REFERENCE, list(module.functions)[-1])
    assert 0.1 < accepted / COUNT < 0.9


def test_a_file_cut_short_anywhere():
    text = "func @main() -> f32[2] {\n  %c = tensor.constant $0 : f32[2]\n  return %c\n}\n" + 'data $0 = "AAAAAAAAAAA="'
    for length in range(len(text)):
        with pytest.raises(tfc.ParseError, match=r"^<text>:\d"):
            tfc.parse(text[:length])
