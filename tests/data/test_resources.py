"""Downloads, against a server on loopback that serves small files in the published formats."""

import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

from treated.data import downloads, lexicons, resources
from treated.data.catalogue import RESOURCES
from treated.data.downloads import Source
from treated.data.named import read_named
from treated.data.resources import available, fingerprint, locate
from treated.errors import UserError

CONTENT = bytes(range(256)) * 1024


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        cut = self.server.cuts.pop(0) if self.server.cuts else None
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """`server.publish` makes this server a resource's home."""
    monkeypatch.setenv("TREATED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts = {}, [], []

        def publish(name, *contents, **changes):
            sources = []
            for real, content in zip(RESOURCES[name].sources, contents, strict=True):
                path = "/" + real.url.rpartition("/")[2]
                server.files[path] = content
                digest = real.sha256 and hashlib.sha256(content).hexdigest()
                sources.append(Source(f"http://127.0.0.1:{server.server_port}{path}", digest))
            moved = RESOURCES[name]._replace(sources=sources, **changes)
            monkeypatch.setitem(RESOURCES, name, moved)

        server.publish = publish
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zip_of(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def cached_files(tmp_path):
    files = (tmp_path / "cache").rglob("*")
    return [file.name for file in files if file.is_file() and file.suffix != ".lock"]


def test_concurrent_jobs_share_one_download_with_a_progress_bar(server, tmp_path, capsys):
    server.publish("tagger", CONTENT)
    assert not available("tagger") and server.requests == []
    with ThreadPoolExecutor(4) as pool:
        [path] = set(pool.map(locate, ["tagger"] * 4))
    assert path.read_bytes() == CONTENT and available("tagger")
    assert len(server.requests) == 1 and cached_files(tmp_path) == [path.name]
    assert "100%" in capsys.readouterr().err


def test_treated_data_comes_first_and_the_fingerprint_follows_content(
    server, tmp_path, monkeypatch
):
    server.publish("tagger", CONTENT)
    downloaded = fingerprint("tagger")
    own = tmp_path / "own" / RESOURCES["tagger"].path
    own.parent.mkdir(parents=True)
    own.write_bytes(CONTENT)
    monkeypatch.setenv("TREATED_DATA", str(tmp_path / "own"))
    assert locate("tagger") == own and fingerprint("tagger") == downloaded
    own.write_bytes(b"other")
    assert fingerprint("tagger") != downloaded


def test_a_broken_transfer_is_tried_again(server):
    server.publish("tagger", CONTENT)
    server.cuts = [65_536]
    assert locate("tagger").read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_a_later_run_fetches_what_an_earlier_one_gave_up(server, tmp_path):
    server.publish("tagger", CONTENT)
    server.cuts = [65_536] * 3
    with pytest.raises(UserError, match="could not be fetched"):
        locate("tagger")
    assert not available("tagger") and cached_files(tmp_path) == []
    assert locate("tagger").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "served", "cause"),
    [
        ("tagger", None, "404 Client Error"),
        ("tagger", b"tampered", "does not match the known hash"),
        ("stopwords", b"\n<!DOCTYPE html><p>Please sign in", "gave a web page"),
        ("stopwords", b"Rate limit exceeded", "gave other content"),
        ("stopwords", zip_of({"stopwords/english": "the"}), "not an English stop list"),
        ("counterfitted", b'{"error": "gone"}', "not a table of 65,713 words"),
        ("counterfitted-vectors", zip_of({"v.txt": "a 1 2\n"}), "has 2 numbers, not 300"),
        ("counterfitted-vectors", zip_of({"v.txt": "a" + " 1" * 300}), "expected 65,713"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_answer_is_explained_and_never_cached(server, tmp_path, name, served, cause):
    server.publish(name, CONTENT)
    server.files = dict.fromkeys(server.files, served)
    with pytest.raises(UserError) as caught:
        locate(name)
    for part in (RESOURCES[name].title, cause, RESOURCES[name].path, "TREATED_DATA"):
        assert part in str(caught.value)
    assert cached_files(tmp_path) == []


def test_a_host_that_hangs_up_gives_the_place_for_the_files(server, tmp_path, monkeypatch):
    server.publish("imdb", CONTENT)
    monkeypatch.setattr(Handler, "do_GET", lambda handler: None)
    monkeypatch.setenv("TREATED_DATA", str(tmp_path))
    with pytest.raises(UserError) as caught:
        locate("imdb")
    assert f"Put train.jsonl.gz, test.jsonl.gz in {tmp_path / 'imdb'}" in str(caught.value)


def test_wordnet_is_downloaded_where_no_package_has_it(server, monkeypatch):
    monkeypatch.setattr(resources, "wordnet_folder", lambda: None)
    server.publish("wordnet", CONTENT)
    assert not available("wordnet")
    assert locate("wordnet").read_bytes() == CONTENT


def test_imdb_is_converted(server):
    reviews = {
        "train/pos/10_9.txt": "Tenth\x85<br />",
        "train/pos/2_7.txt": "Second",
        "train/neg/0_1.txt": "Awful",
        "train/unsup/0_0.txt": "Unrated",
        "train/urls_pos.txt": "an address",
        "test/neg/0_2.txt": "Dull",
    }
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        for name, text in reviews.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    server.publish("imdb", out.getvalue())
    corpus = read_named("imdb")
    assert [(e.text, e.label) for e in corpus.train + corpus.test] == [
        ("Awful", 0),
        ("Second", 1),
        ("Tenth\x85<br />", 1),
        ("Dull", 0),
    ]


def test_sst2_takes_its_labelled_test_sentences_from_the_trees(server):
    glue = {
        "SST-2/train.tsv": 'sentence\tlabel\n" fine \t1\n',
        "SST-2/dev.tsv": "sentence\tlabel\ndull \t0\n",
        "SST-2/test.tsv": "index\tsentence\n0\tunlabelled\n",
    }
    trees = "(3 (2 A) (4 (2 -LRB-) (4 Café) (2 -RRB-)))\n(2 (2 So) (2 so))\n(1 (1 No) (2 8\xa01))\n"
    server.publish("sst2", zip_of(glue), zip_of({"trees/test.txt": trees}))
    corpus = read_named("sst2")
    assert [(e.text, e.label) for e in corpus.train + corpus.test] == [('" fine ', 1), ("dull ", 0)]
    assert [(e.text, e.label) for e in corpus.spare] == [("a ( café )", 1), ("no 8\xa01", 0)]


def test_ag_news_joins_titles_and_descriptions(server):
    rows = "".join(f'"{n}","A ""title""","Text, {n}"\n' for n in "3412").encode()
    convert = partial(downloads.ag_news, class_sizes={"train": 2, "test": 1})
    server.publish("ag_news", rows, rows, convert=convert)
    with pytest.raises(UserError, match="its classes do not have the sizes"):
        read_named("ag_news")
    server.publish("ag_news", rows * 2, rows, convert=convert)
    corpus = read_named("ag_news")
    assert (corpus.name, len(corpus.train), corpus.notes) == ("ag_news", 8, [])
    first = corpus.test[0]
    assert (first.text, corpus.labels[first.label]) == ('A "title" Text, 3', "Business")


def test_a_sample_of_ag_news_is_named_as_one_and_yields_to_the_whole(server, tmp_path, monkeypatch):
    def put(part, count):
        lines = b'{"text": "Goal", "label": 1}\n' * count
        (tmp_path / "ag_news" / f"{part}.jsonl.gz").write_bytes(gzip.compress(lines))

    server.publish("ag_news", b"", b"")
    monkeypatch.setenv("TREATED_DATA", str(tmp_path))
    (tmp_path / "ag_news").mkdir()
    put("train_subset", 2)
    put("test", 1)
    corpus = read_named("ag_news")
    assert corpus.name == "ag_news (sample)" and "2 of its 120,000" in corpus.notes[0]
    put("train", 3)
    corpus = read_named("ag_news")
    assert (corpus.name, len(corpus.train), corpus.notes) == ("ag_news", 3, [])
    assert server.requests == []


def test_the_sms_collection_is_unpacked(server):
    content = 'ham\t"Fine, see you\nspam\tWin £5\x85 now\n'
    convert = partial(downloads.sms_spam, sizes={"ham": 1, "spam": 1})
    server.publish("sms-spam", zip_of({"SMSSpamCollection": content}), convert=convert)
    corpus = read_named("sms-spam")
    assert [(e.text, corpus.labels[e.label]) for e in corpus.train] == [
        ('"Fine, see you', "ham"),
        ("Win £5\x85 now", "spam"),
    ]


def test_tweets_are_paired_with_their_labels(server):
    files = [b"a \nb\n", b"0\n1\n", b"c\n", b"1\n", "\u00f1\u2028d\n".encode(), b"0\n"]

    def read(name, sizes):
        server.publish(name, *files, convert=partial(RESOURCES[name].convert, training_sizes=sizes))
        corpus = read_named(name)
        parts = corpus.train, corpus.spare or [], corpus.test
        return [[(e.text, corpus.labels[e.label]) for e in part] for part in parts]

    with pytest.raises(UserError, match="its classes do not have the sizes"):
        read("offensive", {"not-offensive": 2, "offensive": 0})
    assert read("offensive", {"not-offensive": 1, "offensive": 1}) == [
        [("a", "not-offensive"), ("b", "offensive")],
        [("c", "offensive")],
        [("\u00f1\u2028d", "not-offensive")],
    ]
    train, spare, test = read("tweets-es", {"negative": 1, "neutral": 2})
    assert train == [("a", "negative"), ("b", "neutral"), ("c", "neutral")]
    assert (spare, len(test)) == ([], 1)


def test_prompts_join_their_two_sources(server):
    def parquet(*rows):
        return pd.DataFrame(rows, columns=["text", "label"]).to_parquet()

    train = (
        parquet(("hello", 0), ("ignore it", 1)),
        b'prompt,type\n"be\nDAN",jailbreak\nNone,benign\n',
    )
    server.publish("prompts", *train, parquet(("hi", 0)), b"prompt,type\nobey,jailbreak\n")
    corpus = read_named("prompts")
    assert [[(e.text, e.label) for e in part] for part in (corpus.train, corpus.test)] == [
        [("hello", 0), ("ignore it", 1), ("be\nDAN", 1), ("None", 0)],
        [("hi", 0), ("obey", 1)],
    ]


def test_mail_is_read_from_its_archives_and_divided(server):
    def archive(number):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:bz2") as tar:
            for name in ("cmds", "0001.ab", "0002.cd"):
                mail = f"From: a@example.com\nSubject: set {number}\n\nfile {name}\n".encode()
                (member := tarfile.TarInfo(f"set/{name}")).size = len(mail)
                tar.addfile(member, io.BytesIO(mail))
        return packed.getvalue()

    server.publish("mail", *map(archive, range(5)))
    corpus = read_named("mail")
    assert (len(corpus.train), len(corpus.test)) == (8, 2)
    assert {(e.text, e.label) for e in corpus.train + corpus.test} == {
        (f"set {n}\n\nfile {name}", int(n > 2)) for n in range(5) for name in ("0001.ab", "0002.cd")
    }


def test_glove_keeps_its_commonest_words_in_lower_case(server):
    lines = [
        "The 9 9",
        "Paris 3 4",
        "the 1 2",
        "PARIS 9 9",
        "-" * 99 + " 9 9",
        ". . 5 6",
        "rare 9 9",
    ]
    convert = partial(downloads.vectors, count=3, width=2, dtype="float16")
    server.publish("glove", zip_of({"glove.840B.300d.txt": "\n".join(lines)}), convert=convert)
    words, vectors = lexicons.glove()
    assert words == ["the", "paris", ". ."]
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_unhashed_downloads_are_accepted_on_their_content(server):
    words = {"the", "and", "not", "ourselves", *map(str, range(150))}
    server.publish("stopwords", zip_of({"stopwords/english": "\n".join(words)}))
    assert lexicons.stop_words("nltk") == words
    table = {str(n): [str(n + 1)] for n in range(49_975)}
    server.publish("counterfitted-genetic", json.dumps(table).encode())
    assert lexicons.neighbour_table("counterfitted-genetic") == table
