"""The text and the label are found by names and cells; what is unclear is asked about."""

import csv
import io
import json
import logging
import sys

import openpyxl
import pytest

from treated.data.files import read_rows
from treated.errors import UserError

TEXTS = [f"the {thing} was {how}, or so I found" for thing in "abcdef" for how in ("ok", "off")]
TEXTS[2] = "leave me a message"
LABELS = ["keep", "drop"] * 6
GUESSES = ["keep"] * 6 + ["drop"] * 6
IDS = [f"K-{n}" for n in range(12)]
KEEP, DROP = ([int(label == one) for label in LABELS] for one in ("keep", "drop"))


def table(header, *columns, delimiter=",", footer=()):
    out = io.StringIO()
    rows = [*([header.split(",")] if header else []), *zip(*columns, strict=True), *footer]
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def sheet(content):
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(content)):
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO, logger="treated")

    def read(name, content, labelled=True, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(tmp_path / name, labelled=labelled, **options))

    return read


PAIRS = list(zip(TEXTS, LABELS, strict=True))
TICKETS = table("Ticket,Problem,Category", IDS, TEXTS, LABELS)
FILES = {
    "no-header.csv": (table("", TEXTS, LABELS), "no header; the text is read from column 1"),
    "no-header": (table("", LABELS, TEXTS, delimiter="\t"), "the text is read from column 2"),
    "no-header.xlsx": (sheet(table("", IDS, LABELS, TEXTS)), "the text is read from column 3"),
    "titled-no-header.csv": ("May,\n" + table("", LABELS, TEXTS), "rows above were left out: 1"),
    "spaced.csv": ("".join(f'{b}, "{a}"\n' for a, b in PAIRS), "the text is read from column 2"),
    "odd-names.csv": (table("Art,Inhalt", LABELS, TEXTS, delimiter=";"), "from 'Inhalt'"),
    "odd-names-titled.csv": ("Mai\n\n" + table("Art,Inhalt", LABELS, TEXTS), "left out: 1"),
    "numbered.csv": (table("0,1", LABELS, TEXTS), "the text is read from '1'"),
    "ids.csv": (TICKETS, "the text is read from 'Problem'"),
    "ids.xlsx": (sheet(TICKETS), "the text is read from 'Problem'"),
    "ids.json": (json.dumps(list(csv.DictReader(io.StringIO(TICKETS)))), "from 'Problem'"),
    "addresses.csv": (
        table("email,said,class", [f"{i}@a.b" for i in IDS], TEXTS, LABELS),
        "'said'",
    ),
    "rating.csv": (table("Review,Words", LABELS, TEXTS), "the text is read from 'Words'"),
    "gold.csv": (table("text,truth,model_label", TEXTS, LABELS, GUESSES), "from 'text'"),
    "one-hot.csv": (table("text,keep,drop,seen", TEXTS, KEEP, DROP, [1] * 12), "from 'text'"),
    "spare.csv": (table("a,b,,", LABELS, TEXTS, [""] * 11 + ["x"], [""] * 12), "row 13: cells in"),
    "totals.csv": (table("text,label", TEXTS, LABELS, footer=[[], ["Total", 12]]), "row 15: this"),
    "count.csv": (table("id,text,label", IDS, TEXTS, LABELS, footer=[["(12 rows)"]]), "totals"),
    "titled": ("Export of May\n\n" + table("id,text,label", IDS, TEXTS, LABELS), "left out: 1"),
    "fenced": (f"```csv\n{TICKETS}```\n", "row 15: a row of no data"),
    "fenced-no-header.csv": (f"```\n{table('', LABELS, TEXTS)}```\n", "row 14: a row of no data"),
    "units.csv": (TICKETS.replace("\n", "\n,(free text),[class]\n", 1), "row 2: a row of no data"),
    "markdown.md": (
        "|text|label|\n|:---|---:|\n" + "".join(f"|{a}|{b}|\n" for a, b in PAIRS),
        "row 2: a row of no data",
    ),
    "fasttext.txt": ("".join(f"__label__{b} {a}\n" for a, b in PAIRS), "fastText"),
    "fasttext-comma": ("".join(f"__label__{b} , {a}\n" for a, b in PAIRS), "fastText"),
    "fasttext-last": ("".join(f"{a}\t__label__{b}\n" for a, b in PAIRS), "fastText"),
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_the_columns_are_found_and_said(read, caplog, name, labelled):
    content, said = FILES[name]
    rows = read(name, content, labelled)
    assert [(row.text, row.label) for row in rows] == [
        (a, b if labelled else None) for a, b in PAIRS
    ]
    assert said in caplog.text


@pytest.mark.parametrize("name", ["titled", "no-header", "ids.csv", "ids.json", "totals.csv"])
def test_a_pipe_is_read_as_its_file_is(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(FILES[name][0].encode())))
    assert [row.text for row in read_rows("-", labelled=False)] == TEXTS


@pytest.mark.parametrize(
    ("content", "question"),
    [
        (table("a,b,label", TEXTS, TEXTS[::-1], LABELS), "holds the text: 'a', 'b'"),
        (
            table("title,story,label", ["In brief " + c for c in "abcdefghijkl"], TEXTS, LABELS),
            "text: 'title', 'story'",
        ),
        (table("", TEXTS, LABELS, GUESSES), "holds the label: columns 2, 3"),
        (table("text,label,gold", TEXTS, GUESSES, LABELS), "holds the label: 'label', 'gold'"),
        (table("text,rude,long", TEXTS, KEEP, [1] * 6 + [0] * 6), "label: 'rude', 'long'"),
        (table("text,a,b", TEXTS, KEEP, [1, *DROP[1:]]), "row 2: the row is in several classes"),
        (table("text,a,b", TEXTS, [0, *KEEP[1:]], DROP), "row 2: the label is missing"),
        (table("text,a,b", TEXTS, ["NA", *KEEP[1:]], DROP), "row 2: 'a' must be 0 or 1"),
        (table("Ticket,Category", IDS, LABELS), "no text column among 'Ticket', 'Category'"),
        (table("id", IDS), "no text column among 'id'"),
        ("__label__a __label__b so so\n", "row 1: the line is in several classes: 'a', 'b'"),
        (table("rare,so so", LABELS, TEXTS), "not clear whether 'rare', 'so so' is a header"),
        ("Notes\nsee you at the station\n", "not clear whether 'Notes' is a header"),
    ],
)
def test_what_is_unclear_is_refused(read, content, question):
    with pytest.raises(UserError, match=question):
        read("a.csv", content)


def test_positions_and_a_declared_header(read):
    content = table("", TEXTS, LABELS, GUESSES)
    assert [row.label for row in read("a.csv", content, label_column=3)] == GUESSES
    assert [row.text for row in read("a.csv", TICKETS, text_column="1", label_column=3)] == IDS
    assert len(read("a.csv", content, label_column=2, header=True)) == 11
    assert [row.text for row in read("a.csv", "text\nb\n", False, header=False)] == ["text", "b"]
    with pytest.raises(UserError, match="cannot be column 4: positions run from 1 to 3"):
        read("a.csv", content, text_column=4)


@pytest.mark.parametrize("word", ["NA", "n/a", "NULL", "nan", "<NA>", "None", "\\N", "?", "-"])
def test_words_for_no_value_are_missing_labels(read, word):
    with pytest.raises(UserError, match=r"row 2: the label is missing, as in rows 3 \(2 in all\)"):
        read("a.csv", table("text,label", TEXTS, [word, word, *LABELS[2:]]))


@pytest.mark.parametrize("labels", [["none", "sexism"], ["None", "Mild"], ["-", "+"]])
def test_classes_that_only_look_missing(read, labels):
    assert [row.label for row in read("a.csv", table("text,label", TEXTS[:2], labels))] == labels


@pytest.mark.parametrize("text", ["```", "(no subject)", "---"])
def test_a_text_may_look_like_a_fence_a_unit_or_a_rule(read, text):
    texts = [text, *TEXTS[1:]]
    for content in (table("text", texts), table("text,label", texts, LABELS)):
        assert [row.text for row in read("a.csv", content, labelled=False)] == texts


def test_a_text_may_be_the_word_total(read):
    rows = read("a.csv", table("text,label", [*TEXTS, "total"], [*KEEP, 1]))
    assert rows[-1].text == "total"


@pytest.mark.parametrize(
    "texts",
    [['"so it starts', "and goes on", 'so it ends"'], ['"Quoted whole"', 'a 5" screen']],
)
def test_stray_quotes_in_a_tab_separated_file_are_text(read, texts):
    lines = [f"{LABELS[n % 2]}\t{text}\n" for n, text in enumerate(TEXTS + texts)]
    assert [row.text for row in read("a.tsv", "".join(lines))] == TEXTS + texts


def test_a_quote_that_joins_the_lines_of_one_column_is_pointed_out(read, caplog):
    assert len(read("a.tsv", 'text\n"a\nb\nc"\nd\n', labelled=False)) == 2
    assert "row 2: a quote joined 3 lines" in caplog.text


@pytest.mark.parametrize("line", ["I paid ${1},500 for item {0}", "Big story {0} | Channel {1}"])
def test_lines_with_the_same_punctuation_are_not_cut_into_cells(read, line):
    lines = [line.format(n, n % 2) for n in range(12)]
    assert [row.text for row in read("a.txt", "\n".join(lines), labelled=False)] == lines


def test_links_under_a_texts_name_are_the_texts_if_nothing_else_is(read):
    links = [f"https://example.org/{n}" for n in range(12)]
    assert [row.text for row in read("a.csv", table("email_body,label", links, LABELS))] == links


def test_a_flag_about_something_else_is_no_rival_to_the_label(read):
    rows = read("a.csv", table("text,label,human_written", TEXTS, KEEP, DROP))
    assert [row.label for row in rows] == KEEP


NO_LABELS = [None] * 12


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.csv", table("text,label", TEXTS, LABELS), LABELS),
        ("a.csv", table("text,truth,predicted_label", TEXTS, LABELS, GUESSES), LABELS),
        ("a", table("", LABELS, TEXTS, delimiter="\t"), LABELS),
        ("a.txt", FILES["fasttext.txt"][0], LABELS),
        ("a.csv", table("text,label", TEXTS, ["", "NA", *LABELS[2:]]), [None, None, *LABELS[2:]]),
        ("a.txt", "\n".join(TEXTS), NO_LABELS),
        ("a.csv", table("text,channel", TEXTS, LABELS), NO_LABELS),
        ("a.csv", table("text,keep,drop", TEXTS, KEEP, DROP), NO_LABELS),
        ("a.csv", table("text,predicted_label", TEXTS, GUESSES), NO_LABELS),
        ("a.csv", table("text,class,topic", TEXTS, LABELS, GUESSES), NO_LABELS),
        ("a.json", json.dumps([{"text": text, "label": [1, 2]} for text in TEXTS]), NO_LABELS),
    ],
    ids=lambda value: "",
)
def test_optional_labels_are_read_only_where_they_are_clear(read, name, content, labels):
    rows = read(name, content, labelled=None)
    assert [(row.text, row.label) for row in rows] == list(zip(TEXTS, labels, strict=True))


def test_a_column_of_optional_labels_can_be_named(read):
    content = table("text,channel", TEXTS, LABELS)
    assert [row.label for row in read("a.csv", content, None, label_column="channel")] == LABELS
    with pytest.raises(UserError, match="no column named 'team'"):
        read("a.csv", content, None, label_column="team")


GROUPS = ["cooks", "pilots", "twins"] * 4


@pytest.mark.parametrize("labelled", [True, None])
@pytest.mark.parametrize(
    "header", ["text,target,label_gold", "text,topic,true label", "text,category,gold"]
)
def test_true_labels_win_over_what_a_text_is_about(read, header, labelled):
    rows = read("a.csv", table(header, TEXTS, GROUPS, LABELS), labelled)
    assert [row.label for row in rows] == LABELS


@pytest.mark.parametrize(
    "header", ["text,target,stance", "text,topic,final_label", "text,label,gold"]
)
def test_two_columns_that_could_be_the_label_are_asked_about(read, header):
    with pytest.raises(UserError, match="not clear which column holds the label"):
        read("a.csv", table(header, TEXTS, GROUPS, LABELS))


def test_a_target_of_numbers_is_the_label(read):
    rows = read("a.csv", table("text,target,keyword", TEXTS, KEEP, GROUPS))
    assert [row.label for row in rows] == KEEP


@pytest.mark.parametrize(
    ("content", "whole"),
    [
        ("id,text,\n1,a b\n2,so, then this\n3,c\n", "so, then this"),
        ("id,text,\n1,a b,\n2,so,then this,\n3,c,\n", "so,then this"),
        ("id;text;;\n1;a b;;\n2;so; then;this\n3;c;;\n", "so; then;this"),
        ("text,\na b\nso,then this\nc\n", "so,then this"),
    ],
)
def test_a_text_that_runs_into_unnamed_columns_is_read_whole(read, content, whole):
    assert [row.text for row in read("a.csv", content, labelled=False)] == ["a b", whole, "c"]


@pytest.mark.parametrize(
    "content",
    [
        "text,label,\na b,x\nso,then this,y\nc,x\n",
        "text,label,\na b,x,\nso, then this,y\nc,x,\n",
        "text,note\na b,\nso, then this,\nc,\n",
    ],
)
def test_a_text_that_runs_into_the_next_column_is_refused(read, content):
    with pytest.raises(UserError, match="row 3: the row has 3 cells, but the header names 2"):
        read("a.csv", content, labelled=False)


@pytest.mark.parametrize(
    ("name", "keys", "texts"),
    [
        ("a.tsv", "1234", ['"so it starts', "and goes on", 'to 40"', "end"]),
        ("a.tsv", "7294", ["start", '"so it starts', 'to 40"', "end"]),
        ("a.tsv", ["ann", "bo", "cy", "di", "ed"], ["a", "b", '"so it starts', 'to 40"', "end"]),
        ("a.csv", "1234", ['"so it starts', "and goes on", 'to 40"', "end"]),
    ],
)
def test_quotes_in_two_rows_do_not_join_them(read, name, keys, texts):
    mark = "\t" if name == "a.tsv" else ","
    lines = map(mark.join, [("id", "text"), *zip(keys, texts, strict=True)])
    assert [row.text for row in read(name, "\n".join(lines), labelled=False)] == texts


def test_a_letter_with_a_comma_in_each_line_stays_one_text(read):
    texts = ["Dear Ann\nyes, gladly\nregards, Bo", "b"]
    assert [row.text for row in read("a.csv", table("id,text", "12", texts), False)] == texts


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    "under",
    [
        ",free text,class,characters",
        "int,string,string,int",
        ",,,cm",
        "Ticket number,What the customer wrote,Our decision,How long it is",
        "Ticket,What was written,Decision,Size\n,text,category,words",
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_rows_that_describe_the_columns_are_left_out(read, name, under, labelled):
    content = table("id,text,label,length", IDS, TEXTS, LABELS, range(12))
    content = content.replace("\n", f"\n{under}\n", 1)
    rows = read(name, sheet(content) if "xlsx" in name else content, labelled)
    assert [(row.id, row.text) for row in rows] == list(zip(IDS, TEXTS, strict=True))


def test_a_first_row_of_a_rare_class_is_data(read):
    for columns in [
        ("text,label", TEXTS),
        ("id,text,label", IDS, TEXTS),
        ("text,desk,label", TEXTS, ["odd", *GROUPS[1:]]),
    ]:
        assert len(read("a.csv", table(*columns, ["rare", *LABELS[1:]]))) == 12
