"""A message is one text, its subject and what its body shows, however it is sent or stored."""

import gzip
import mailbox
from email.message import EmailMessage

import pytest

from treated.data.attack_files import import_attack_file
from treated.data.datasets import read_own_files
from treated.data.files import read_rows
from treated.errors import UserError

SUBJECT, BODY = "Привет, друг", "Позвоните мне завтра утром.\nFrom me, with love"
TEXT = f"{SUBJECT}\n\n{BODY}"
HTML = (
    "<html><head><title>x</title><style>p {}</style></head><![odd]><body><p>Поз<b>воните</b>\n"
    "мне завтра утром&#46;</p><script>y</script><!-- z -->From me, with love"
)


def message(body=BODY, subject=SUBJECT, **content):
    made = EmailMessage()
    made["From"], made["Subject"] = "ann@example.org", subject
    made.set_content(body, **content)
    return made


def with_more():
    made = message()
    made.add_alternative(HTML, subtype="html")
    made.add_attachment(b"\x89PNG", maintype="image", subtype="png", filename="a.png")
    return made


def raw(charset, encoding):
    headers = (
        f"From: a@example.org\nSubject: {SUBJECT}\nContent-Type: text/plain; charset={charset}"
    )
    return f"{headers}\n\n{BODY}\n".encode(encoding)


def texts(folder, name, content):
    (folder / name).write_bytes(bytes(content))
    return [row.text for row in read_rows(folder / name, labelled=False)]


FORMS = {
    "base64.eml": message(cte="base64"),
    "quoted-printable.eml": message(cte="quoted-printable"),
    "koi8.eml": message(charset="koi8-r", cte="base64"),
    "utf-16-body.eml": message(
        BODY.encode("utf-16"), maintype="text", subtype="plain", params={"charset": "utf-16"}
    ),
    "html-only.eml": message(HTML, subtype="html"),
    "multipart.eml": with_more(),
    "no-extension": message(),
    "crlf.eml": b"\xef\xbb\xbf" + bytes(message()).replace(b"\n", b"\r\n"),
    "saved-as-utf-16.eml": raw("utf-8", "utf-16"),
    "packed.eml.gz": gzip.compress(bytes(message()), mtime=0),
    "untidy-encoding.eml": bytes(message(cte="base64")).replace(b": base64", b": BASE64 "),
    "raw-header.eml": raw("windows-1251", "cp1251"),
    "unknown-charset.eml": raw("x-unheard-of", "cp1251"),
    "not-ascii.eml": raw("us-ascii", "utf-8"),
    "not-a-charset.eml": raw("unicode_escape", "cp1251"),
    "lost-boundary.eml": raw("utf-8", "utf-8").replace(b"text/plain", b"multipart/mixed"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_message_gives_one_text(tmp_path, name):
    assert texts(tmp_path, name, FORMS[name]) == [TEXT]


@pytest.mark.parametrize(
    ("sent", "subject"),
    [
        ("=?iso-8859-1?Q?caf=E9_?=\n =?utf-8?B?w6k=?= now", "café é now"),
        ("é =?utf-8?q?=C3?= =?utf-8?q?=A9?=", "é é"),
        ("a\n long one", "a long one"),
        ("=?utf-8?B?a?=", "=?utf-8?B?a?="),
    ],
)
def test_encoded_and_folded_subjects(tmp_path, sent, subject):
    assert texts(tmp_path, "a.eml", f"Subject: {sent}\n\n".encode()) == [subject]


def test_nothing_hides_in_an_alternative_or_a_forwarded_message(tmp_path):
    made = message("See you soon", "Hi")
    made.add_alternative("<p>See you soon</p><p>Win cash</p>", subtype="html")
    made.add_attachment(message("Call now", "Prize"))
    assert texts(tmp_path, "a.eml", made) == ["Hi\n\nSee you soon\n\nWin cash\n\nPrize\n\nCall now"]


def test_lines_that_only_start_like_headers_are_texts(tmp_path):
    lines = ["From: me to you", "Note: bring cake", "From here at 10:30 we walk"]
    assert texts(tmp_path, "a.txt", "\n".join(lines).encode()) == lines


def store(kind, path, subjects):
    path.parent.mkdir(exist_ok=True)
    if kind == "eml":
        path.mkdir()
        for subject in subjects:
            (path / f"{subject}.eml").write_bytes(bytes(message(subject=subject)))
        return
    box = {"mbox": mailbox.mbox, "maildir": mailbox.Maildir}[kind](path)
    for subject in subjects:
        box.add(message(subject=subject))
    box.close()
    if kind == "maildir":
        (path / "tmp" / "unfinished").write_text("From: a")
        (path / "dovecot.index").write_bytes(bytes(9))


@pytest.mark.parametrize("kind", ["eml", "mbox", "maildir"])
def test_a_mailbox_has_a_row_for_each_message_and_names_their_class(tmp_path, kind):
    store(kind, tmp_path / "ham", "abc")
    store(kind, tmp_path / "spam", "de")
    rows = read_rows(tmp_path / "ham", labelled=None)
    assert sorted(row[1:3] for row in rows) == [(f"{s}\n\n{BODY}", None) for s in "abc"]
    corpus = read_own_files(
        [str(tmp_path)], text_column=None, label_column=None, header=None, quiet=True
    )
    assert (corpus.labels, corpus.notes) == (("ham", "spam"), [])
    assert sorted((e.text[0], e.label) for e in corpus.train) == [
        (subject, int(subject in "de")) for subject in "abcde"
    ]


@pytest.mark.parametrize("end", [b"\r", b"\r\n"])
def test_an_mbox_may_have_any_line_end(tmp_path, end):
    store("mbox", tmp_path / "box", "ab")
    content = (tmp_path / "box").read_bytes().replace(b"\n", end)
    assert texts(tmp_path, "box", content) == [f"a\n\n{BODY}", f"b\n\n{BODY}"]


def test_the_folders_of_a_maildir_are_classes(tmp_path):
    store("maildir", tmp_path / "mail", "a")
    store("maildir", tmp_path / "mail" / ".Junk", "b")
    rows = read_rows(tmp_path / "mail", labelled=True)
    assert [(row.text[0], row.label) for row in rows] == [("a", "INBOX"), ("b", "Junk")]


def test_one_mailbox_has_no_labels_and_no_attacks(tmp_path):
    store("mbox", tmp_path / "a.mbox", "ab")
    with pytest.raises(UserError, match="mail has no labels"):
        list(read_rows(tmp_path / "a.mbox", labelled=True))
    with pytest.raises(UserError, match="this is mail"):
        import_attack_file(tmp_path / "a.mbox", ["ham", "spam"])


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/html", "<!-->free prize"),
        ("text/html", "<!-- x --!>free prize"),
        ("text/plain; format=flowed; delsp=yes", "fr \nee prize"),
    ],
)
def test_a_body_is_read_as_a_mail_program_shows_it(kind, body, tmp_path):
    (tmp_path / "a.eml").write_text(f"From: a@b.c\nSubject: Hi\nContent-Type: {kind}\n\n{body}")
    assert [row.text for row in read_rows(tmp_path / "a.eml", labelled=False)] == [
        "Hi\n\nfree prize"
    ]


def test_a_sentence_with_a_time_starts_no_message(tmp_path):
    line = "From Monday we open at 09:30 each day."
    (tmp_path / "a.mbox").write_text(
        f"From a@b.c Mon Jan  5 10:00:00 2026\nSubject: Hi\n\n{line}\n\n" * 2
    )
    assert [row.text for row in read_rows(tmp_path / "a.mbox", labelled=False)] == [
        f"Hi\n\n{line}"
    ] * 2
