"""Files as people save them give the rows of a clean one; broken ones say where and why."""

import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest

from treated.data.files import read_rows
from treated.errors import UserError

ROWS = [
    ("Charged twice, please refund; thanks", "Billing"),
    ('The café app says "error" – why?', "Bug report"),
    ("first line\nsecond\tline", "Bug report"),
    ("NA", "Billing"),
]
FRAME = pd.DataFrame(ROWS, columns=["text", "label"])
RECORDS = FRAME.to_dict("records")


def table(header=("text", "label"), rows=ROWS, *, above=(), **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([*above, header, *rows])
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def zipped(content):
    return gzip.compress(content.encode() if isinstance(content, str) else content, mtime=0)


def read(folder, name, content, labelled=True, **columns):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_rows(path, labelled=labelled, **columns))


CLEAN = table()
SHEET = [("text", "label"), *ROWS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FORMS = {
    "clean.csv": CLEAN,
    "CAPITALS.CSV": CLEAN,
    "no-extension": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf-16.csv": CLEAN.encode("utf-16"),
    "utf-16-le-no-bom.csv": CLEAN.encode("utf-16-le"),
    "utf-16-be-no-bom.csv": CLEAN.encode("utf-16-be"),
    "utf-32.csv": CLEAN.encode("utf-32"),
    "windows-1252.csv": CLEAN.encode("cp1252"),
    "excel-unicode.txt": table(delimiter="\t").encode("utf-16"),
    "semicolons.csv": table(delimiter=";"),
    "separator-hint.csv": "sep=;\r\n" + table(delimiter=";"),
    "pipes.csv": table(delimiter="|"),
    "tabs.tsv": table(delimiter="\t"),
    "tabs-misnamed.csv": table(delimiter="\t"),
    "lf.csv": CLEAN.replace("\r\n", "\n"),
    "cr.csv": CLEAN.replace("\r\n", "\r"),
    "cr-cr-lf.csv": CLEAN.replace("\r\n", "\r\r\n"),
    "no-last-line-end.csv": CLEAN.rstrip(),
    "dos-end.csv": CLEAN + "\x1a",
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "spaced.csv": table(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "title.csv": table(above=[["Tickets, May", ""], ["Exported by: Ann"], []]),
    "title-like-a-column.csv": table(above=[["Reviews"], []]),
    "padded-title-like-a-column.csv": table(above=[["Comments", ""]], delimiter=";"),
    "title-with-a-stray-quote.csv": 'Tickets for 5" screens\n' + table(),
    "blank-rows.csv": table(rows=[[], *ROWS[:2], ["", ""], [" "], *ROWS[2:], [], []]),
    "untidy-header.csv": table((" TEXT ", "Label\xa0")),
    "wrapped-header.csv": table(("Review\ntext", "Category")),
    "camel-case.csv": table(("reviewText", "class_name")),
    "stray-spaces.csv": table(rows=[(t, f" {label.replace(' ', '  ')} ") for t, label in ROWS]),
    "other-order.csv": table(("label", "title", "text"), [(b, "x", a) for a, b in ROWS]),
    "empty-columns.csv": table(("", "text", "label", ""), [("", *row, "") for row in ROWS]),
    "pandas-index.csv": FRAME.to_csv(),
    "concatenated.csv": table(rows=ROWS[:2]) + "\ufeff" + table(rows=ROWS[2:]),
    "table.csv.gz": zipped(CLEAN),
    "two-members.csv.gz": zipped(CLEAN[:30]) + zipped(CLEAN[30:]),
    "gzip-unannounced.csv": zipped(CLEAN.encode("utf-16")),
    "lines.jsonl": JSON_LINES,
    "lines-misnamed.json": JSON_LINES,
    "lines-untidy.jsonl": "\ufeff\r\n"
    + JSON_LINES.replace("\n", "\r\n\r\n").replace("text", "Text"),
    "one-line.jsonl": JSON_LINES.replace("\n", ""),
    "joined-lines.jsonl": JSON_LINES.replace("\n", " ", 1),
    "lines.jsonl.gz": zipped(JSON_LINES),
    "array.json": json.dumps(RECORDS),
    "array-indented.json": json.dumps(RECORDS, indent=2).encode("utf-16"),
    "array-no-extension": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": RECORDS}, indent=2),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "pandas-columns.json": FRAME.to_json(),
    "pandas-split.json": FRAME.to_json(orient="split"),
    "pandas-index.json": FRAME.set_axis(range(1, 5)).to_json(orient="index"),
    "table.parquet": FRAME.to_parquet(),
    "categories.parquet": FRAME.astype({"label": "category"}).to_parquet(row_group_size=3),
    "table.parquet.gz": zipped(FRAME.to_parquet()),
    "book.xlsx": workbook(Tickets=SHEET),
    "book.xlsx.gz": zipped(workbook(Tickets=SHEET)),
    "book-misnamed.csv": workbook(Tickets=SHEET),
    "book-untidy.xlsx": workbook(
        Cover=[["Read me"]], Tickets=[["Reviews"], ["May"], [], *SHEET[:3], [], *SHEET[3:]]
    ),
}


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_rows(tmp_path, name, labelled):
    rows = read(tmp_path, name, FORMS[name], labelled)
    assert [(str(row.id), row.text, row.label) for row in rows] == [
        (str(place), text, label if labelled else None)
        for place, (text, label) in enumerate(ROWS, 1)
    ]


BROKEN = {
    "comma.csv": ("text,label\na,x\nb, c,y\n", "row 3: the row has 3 cells, but the header has 2"),
    "break.csv": ("text,label\na\nb,x\n", "row 2: the row ends before its label column"),
    "unclosed.csv": ('text,label\n"a\nb",x\n"c,y\nd,z\n', "row 3 (line 4): a quoted cell is not"),
    "escaped.csv": ('text,label\n"a \\"b\\" c",x\n', "row 2: a quoted cell is not closed"),
    "no-label.csv": ("text,label\na,x\n\nb, \n", "row 4: the label is missing"),
    "error-cell.csv": ("text,label\na,#N/A\n", "row 2: the label is missing"),
    "no-header.csv": ("fine,1\nawful,0\n", "no text column among 'fine', '1'"),
    "odd-label.csv": ("Export\ntext,team\na,x\n", "no label column among 'text', 'team'"),
    "two-texts.csv": ("body,comment,label\n", "which column holds the text: 'body', 'comment'"),
    "same-name.csv": ("text,Text,label\n", "which column holds the text: 'text', 'Text'"),
    "empty.csv": ("", "there are no rows"),
    "mixed.csv": (
        ("text,label\n" + "é,x\n" * 50_000).encode() + b"\xe9,y\n",
        "line 50002: this is not",
    ),
    "picture.csv": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "this is not text"),
    "cut.csv": (CLEAN.encode("utf-16")[:-1], "this is not text in one encoding"),
    "cut.csv.gz": (zipped(CLEAN)[:-9], "the gzip data is cut short"),
    "noise.csv.gz": (b"\x1f\x8b" + b"noise" * 9, "the gzip data is damaged"),
    "cut.jsonl": (JSON_LINES + '{"text": "a"\n' + JSON_LINES, "row 5: this is not valid JSON"),
    "cut.json": (json.dumps(RECORDS)[:-1], "this is not valid JSON"),
    "two-arrays.json": (json.dumps(RECORDS) * 2, "this is not valid JSON"),
    "deep.json": ("[" * 100_000, "this is not valid JSON"),
    "number.jsonl": (JSON_LINES + "3\n", "row 5: a row must be an object"),
    "no-key.jsonl": (JSON_LINES + '{"label": 1}', "row 5: there is no text column among 'label'"),
    "other-key.jsonl": (JSON_LINES + '{"title": "a", "label": 1}', "row 5: the text is under"),
    "key-twice.jsonl": ('{"text": "a", "text": "b", "label": 1}', "the same key twice"),
    "two-labels.jsonl": ('{"text": "a", "label": [1, 2]}', "row 1: the label must be one value"),
    "null-label.jsonl": ('{"text": "a", "label": null}', "row 1: the label is missing"),
    "cut.parquet": (FRAME.to_parquet()[:-20], "the Parquet data is damaged"),
    "cut.xlsx": (workbook(A=SHEET)[:-200], "not a readable xlsx workbook"),
    "text.xlsx": (CLEAN, "despite its name"),
    "two-sheets.xlsx": (workbook(A=SHEET, B=SHEET), "several sheets have the columns: 'A', 'B'"),
    "no-label.xlsx": (workbook(A=[["May"], *SHEET, ["Thanks"]]), "row 7: the label is missing"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(20), "Save it as xlsx or CSV"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named_with_its_row_and_cause(tmp_path, name):
    content, cause = BROKEN[name]
    with pytest.raises(UserError) as caught:
        read(tmp_path, name, content)
    assert str(caught.value).startswith(str(tmp_path / name))
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("title.csv", "row 4: this is the header; rows above it were left out: 2."),
        ("windows-1252.csv", "this is not UTF-8, so the file is read as Windows-1252."),
        ("windows-1252.csv", "If 'café –' is not what it says"),
        ("concatenated.csv", "row 4: the header is repeated"),
        ("book-untidy.xlsx", "only the sheet 'Tickets' has the columns"),
    ],
)
def test_what_is_left_out_or_guessed_is_said(tmp_path, caplog, name, notice):
    read(tmp_path, "clean.csv", CLEAN)
    assert caplog.text == ""
    read(tmp_path, name, FORMS[name])
    assert notice in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "one, two\r\n\r\n three \n", ["one, two", "", " three "]),
        ("a.txt", "a\u2028b\x0bc\x85d\n", ["a\u2028b\x0bc\x85d"]),
        ("a.txt", 'review\n"quoted"\n', ["review", '"quoted"']),
        ("a", "nice message, wrong category\nb\n", ["nice message, wrong category", "b"]),
        ("a", "[spoiler] it ends\n", ["[spoiler] it ends"]),
        ("a", "{sic} it ends\n", ["{sic} it ends"]),
        ("a", "text\nb\n", ["b"]),
        ("a", "", []),
        ("a.csv", 'text\none, two\n""\n\n"a\nb"\n', ["one, two", "", "a\nb"]),
        ("a.csv", "Reviews\n\ntext\nb\n", ["b"]),
        ("a.json", '["a", "b"]', ["a", "b"]),
        ("a.jsonl", '{"text": null}\n{"text": 12}\n', ["", "12"]),
        ("a.tsv", 'text\tn\n"Up" is good\t1\n"Cars"\t2\n', ['"Up" is good', '"Cars"']),
        ("a.tsv", 'text\tn\n"never closed\t1\nnext\t2\n', ['"never closed', "next"]),
        ("a.xlsx", workbook(A=[["text"], ["=1+1"], [7.0], ["a_x000D_b"]]), ["=1+1", "7", "a\rb"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unlabelled_texts(tmp_path, name, content, texts):
    assert [row.text for row in read(tmp_path, name, content, labelled=False)] == texts


@pytest.mark.parametrize("title", ["Reviews\nfrom May\n", "Description,Export\nBy,Ann\n"])
def test_a_title_that_could_be_the_header_is_never_read_as_one(tmp_path, title):
    with pytest.raises(UserError, match="row 3: this looks like the header, but so does row 1"):
        read(tmp_path, "a.csv", title + "id,text\n1,a\n", labelled=False)


def test_a_header_among_plain_lines_makes_no_table_unless_rows_follow(tmp_path, caplog):
    assert [row.text for row in read(tmp_path, "a", "May\nid,text\n1,a\n", False)] == ["a"]
    assert len(read(tmp_path, "a", "May\nid,text\nhello\n", labelled=False)) == 3
    assert "row 2: this looks like a table's header" in caplog.text


def test_columns_can_be_named(tmp_path):
    content = "text,Was geschah,Team\nx,a,b\n"
    [row] = read(tmp_path, "a.csv", content, text_column="was_geschah", label_column="TEAM")
    assert (row.text, row.label) == ("a", "b")
    with pytest.raises(UserError, match="no column named 'words' among 'text', 'Was geschah'"):
        read(tmp_path, "a.csv", content, text_column="words", label_column="Team")


def test_a_choice_between_likely_columns_is_said(tmp_path, caplog):
    [row] = read(tmp_path, "a.csv", "subject,body,label\na,b,c\n")
    assert row.text == "b"
    assert "the text is read from 'body'" in caplog.text


def test_ids_and_row_numbers(tmp_path):
    rows = read(tmp_path, "a.csv", "May\nTicket ID,text\n007,a\n\n,b\n", labelled=False)
    assert [(row.id, row.number) for row in rows] == [("007", 3), (2, 5)]
    rows = read(tmp_path, "a.jsonl", '{"id": 0, "text": "a"}\n\n{"id": "x", "text": "b"}', False)
    assert [(row.id, row.number) for row in rows] == [(0, 1), ("x", 3)]


def test_a_folder_for_each_class(tmp_path, caplog):
    files = {
        "spam/2.txt": "naïve\r\noffer".encode("utf-16"),
        "spam/1.txt.gz": zipped("win"),
        "spam/.DS_Store": b"\0\1",
        "ham/a.txt": b"hello",
        "README": b"about",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert [row[:3] for row in read_rows(tmp_path, labelled=True)] == [
        ("ham/a.txt", "hello", "ham"),
        ("spam/1.txt.gz", "win", "spam"),
        ("spam/2.txt", "naïve\r\noffer", "spam"),
    ]
    assert "files outside the class folders were left out" in caplog.text
    with pytest.raises(UserError, match="expected a folder for each class"):
        list(read_rows(tmp_path / "ham", labelled=True))
    (tmp_path / "ham/more.pdf").write_text("%PDF-1.7")
    with pytest.raises(UserError, match=r"more\.pdf: this is a PDF file"):
        list(read_rows(tmp_path, labelled=True))


def test_a_missing_file_is_refused_before_any_row_is_wanted(tmp_path):
    with pytest.raises(UserError, match=r"nowhere\.csv: no such file"):
        read_rows(tmp_path / "nowhere.csv", labelled=False)


@pytest.mark.parametrize(
    ("last", "encoding"),
    [
        ("It\u2019s \u201cfree\u201d, and worth £5", "cp1252"),
        ("fr\u0435\u0435\u200b m\u043en\u0435y z\u0301\u0302\u0303\u0304 \U0001d5d9\x00", "utf-8"),
        ("é" * 40_000, "utf-8"),
    ],
    ids=["cp1252", "disguised", "across-blocks"],
)
@pytest.mark.parametrize("before", [0, 20_000])
def test_the_first_bytes_beyond_ascii_may_come_late_and_look_odd(tmp_path, before, last, encoding):
    rows = read(tmp_path, "a.txt", ("plain\n" * before + last + "\n").encode(encoding), False)
    assert (len(rows), rows[-1].text) == (before + 1, last)


def test_a_json_array_keeps_half_an_emoji_and_takes_pythons_nan(tmp_path):
    texts = ["cut \ud83d", 'she typed "a": NaN}, ",']
    content = json.dumps([{"text": text, "score": float("nan")} for text in texts])
    assert [row.text for row in read(tmp_path, "a.json", content, labelled=False)] == texts


def test_a_long_cell_leaves_the_csv_modules_limit_as_it_was(tmp_path):
    before = csv.field_size_limit(1_000)
    try:
        (tmp_path / "a.csv").write_text(table(rows=[("long, " * 500, "x"), *ROWS]))
        rows = read_rows(tmp_path / "a.csv", labelled=False)
        assert (len(next(rows).text), csv.field_size_limit()) == (3_000, 1_000)
    finally:
        csv.field_size_limit(before)


@pytest.mark.parametrize(
    "lines", [["a\0bc", "d"], ["x" * 65_535, "a\0b\0 c", "d"]], ids=["first", "late"]
)
def test_a_zero_byte_in_a_text_does_not_make_the_file_utf_16(tmp_path, lines):
    assert [row.text for row in read(tmp_path, "a.txt", "\n".join(lines), False)] == lines


LANGUAGES = {
    "cp1250": ["Proszę zadzwonić później, dziękuję", "Jutro będę w pracy już o ósmej"],
    "cp1251": ["Позвоните мне завтра утром", "Большое спасибо за подарок"],
    "cp1252": ["Le café coûte 3 € à côté", "Très bien, merci"],
    "cp1253": ["Ευχαριστώ πολύ για την απάντηση", "Θα τα πούμε αύριο"],
    "cp1254": ["Bugün hava çok güzel, dışarı çıkalım mı?", "Ödülünüzü almak için şimdi arayın"],
    "cp932": [
        "本日はありがとうございました。また明日会いましょう。",
        "今すぐ賞金を受け取ってください",
    ],
    "gb18030": ["非常感谢你的快速回复", "我们明天下午在办公室见面"],
}


@pytest.mark.parametrize("before", [0, 3_275], ids=["at once", "at the end of a block"])
@pytest.mark.parametrize("encoding", LANGUAGES)
def test_a_legacy_encoding_gives_the_texts_of_utf8(tmp_path, encoding, before):
    texts = ["See you at ten then"] * before + LANGUAGES[encoding]
    rows = read(tmp_path, "a.csv", "\n".join(["text", *texts]).encode(encoding), False)
    assert [row.text for row in rows] == texts


@pytest.mark.parametrize(
    "first",
    [
        "GIF89a é",
        '<meta charset="windows-1251"> é',
        "\x1b$B~{+AGE- é",
        "x" * 65_535 + "é",
    ],
    ids=["magic", "declaration", "escapes", "cut by a block"],
)
def test_no_text_makes_utf8_another_encoding(tmp_path, first):
    assert [row.text for row in read(tmp_path, "a.txt", f"{first}\nb\n", False)] == [first, "b"]


def test_a_file_that_is_damaged_at_its_start_is_named_as_not_utf8(tmp_path, caplog):
    read(tmp_path, "a.txt", b"cut \xf0\x9f\n" + "déjà vu, café\n".encode(), False)
    assert "this is not UTF-8" in caplog.text and "save it as UTF-8" in caplog.text


MESSAGES = [{"id": 1, "text": ""}, {"id": 2, "text": "a", "entities": [{"text": "x"}]}]
PIECES = {"id": 3, "text": ["b ", {"type": "link", "text": "c"}, "."]}
EXPORTS = {
    "chat": json.dumps({"name": "Club", "id": 9, "messages": [*MESSAGES, PIECES]}, indent=1),
    "described": json.dumps({"description": "May", "comments": [*MESSAGES, PIECES]}),
    "with users": json.dumps({"users": [{"name": "Ann"}], "posts": [*MESSAGES, PIECES]}),
    "all chats": json.dumps({"chats": {"list": [{"messages": MESSAGES}, {"messages": [PIECES]}]}}),
    "pages": json.dumps({"data": MESSAGES}) + "\n" + json.dumps({"data": [PIECES]}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_the_messages_of_an_export_are_its_rows(tmp_path, name):
    rows = read(tmp_path, "a.json", EXPORTS[name], labelled=False)
    assert [(row.id, row.text) for row in rows] == [(1, ""), (2, "a"), (3, "b c.")]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_export_may_be_larger_than_any_one_value(tmp_path, indent):
    messages = [{"id": n, "text": f"{n} " + "word " * 4_000} for n in range(900)]
    chats = [{"messages": messages[:333]}, {"messages": []}, {"messages": messages[333:]}]
    rows = read(tmp_path, "a.json", json.dumps({"chats": chats}, indent=indent), labelled=False)
    assert [{"id": row.id, "text": row.text} for row in rows] == messages


def test_rows_that_hold_arrays_of_texts_stay_rows(tmp_path):
    row = {"body": "a", "entities": [{"text": "x"}]}
    for name, content in [
        ("a.jsonl", json.dumps(row)),
        ("a.json", json.dumps(row) + "\n" + json.dumps(row)),
        ("a.json", json.dumps({"7": row})),
    ]:
        assert {row.text for row in read(tmp_path, name, content, labelled=False)} == {"a"}


def test_two_arrays_of_texts_are_asked_about(tmp_path):
    with pytest.raises(UserError, match="several arrays could hold the rows: 'posts', 'replies'"):
        read(tmp_path, "a.json", json.dumps({"posts": MESSAGES, "replies": MESSAGES}), False)


HAM, SPAM = ([f"{start}, number {n}" for n in range(6)] for start in ("See you", "Win now"))


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


@pytest.mark.parametrize("labelled", [True, None, False])
@pytest.mark.parametrize(
    "files",
    [
        {"ham.txt": "\n".join(HAM) + "\n\n", "spam.txt": "\r\n".join(SPAM), "README.md": "About"},
        {"sms.ham": "\n".join(HAM), "sms.spam": "\n".join(SPAM).encode("utf-16")},
        {
            "ham.csv": table(("text", "topic"), [(text, "x") for text in HAM]),
            "spam.jsonl.gz": zipped("\n".join(json.dumps({"text": text}) for text in SPAM)),
        },
        {
            "part-0.csv": table(("text", "class"), [(text, "ham") for text in HAM]),
            "part-1.csv": table(("text", "class"), [(text, "spam") for text in SPAM]),
        },
    ],
    ids=["lines", "suffixes", "tables", "shards"],
)
def test_a_file_for_each_class(tmp_path, files, labelled):
    rows = list(read_rows(folder_of(tmp_path, files), labelled=labelled))
    labels = [None] * 12 if labelled is False else ["ham"] * 6 + ["spam"] * 6
    assert [(row.text, row.label) for row in rows] == list(zip(HAM + SPAM, labels, strict=True))
    assert len({row.id for row in rows}) == 12


@pytest.mark.parametrize(
    "files",
    [
        {"ann.txt": "\n\n".join(HAM), "bob.txt": "\n\n".join(SPAM)},
        {"letter1.txt": "\n".join(HAM), "letter2.txt": "\n".join(SPAM)},
    ],
)
def test_loose_documents_are_one_text_each(tmp_path, files):
    rows = read_rows(folder_of(tmp_path, files), labelled=None)
    assert [row[:3] for row in rows] == [(name, text, None) for name, text in files.items()]


@pytest.mark.parametrize("names", [("train/a/1.txt", "test/a/1.txt"), ("train.csv", "test.csv")])
def test_the_parts_of_a_data_set_are_not_its_classes(tmp_path, names):
    with pytest.raises(UserError, match="'test', 'train' are parts of a data set"):
        list(read_rows(folder_of(tmp_path, dict.fromkeys(names, CLEAN)), labelled=True))
