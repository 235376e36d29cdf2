import zipfile

import nltk
import pytest

from treated.data import lexicons, resources
from treated.errors import UserError


def test_wordnet_comes_from_the_installed_package_and_leaves_nltk_alone(monkeypatch):
    monkeypatch.setattr(resources, "download", lambda *_: pytest.fail("tried to download"))
    search_path = list(nltk.data.path)
    assert resources.available("wordnet")
    assert lexicons.wordnet().synset("film.n.01").offset() == 6613686
    assert lexicons.wordnet_synonyms("movie") == ("film", "picture", "pic", "flick")
    assert lexicons.wordnet_synonyms("movies")[0] == "movie"
    assert lexicons.wordnet_synonyms("zzyzx") == lexicons.wordnet_synonyms("") == ()
    assert nltk.data.path == search_path


def test_the_quick_look_up_agrees_with_nltk():
    reader = lexicons.wordnet()
    words = ["Better", "geese", "running", "galore", "elect", "I", "br", "axes", "n't"]
    for word in words + sorted(reader.all_lemma_names())[::500]:
        names = [name for sense in reader.synsets(word) for name in sense.lemma_names()]
        assert reader.lemma_names_of(word) == names


def test_stop_lists():
    assert {"the", "not"} < lexicons.stop_words("sklearn")
    with pytest.raises(UserError, match="choose nltk or sklearn"):
        lexicons.stop_words("spacy")


@pytest.mark.parametrize(
    ("path", "load"),
    [
        ("vectors/glove.840B.300d.subset.npz", lexicons.glove),
        ("nltk_data/corpora/wordnet.zip", lexicons.wordnet),
        ("nltk_data/corpora/stopwords.zip", lambda: lexicons.stop_words("nltk")),
        ("nltk_data/taggers/averaged_perceptron_tagger_eng.zip", lexicons.pos_tagger),
        (
            "synonyms/counterfitted_neighbors.json",
            lambda: lexicons.neighbour_table("counterfitted-genetic"),
        ),
    ],
)
def test_a_damaged_file_is_named(tmp_path, monkeypatch, path, load):
    monkeypatch.setenv("TREATED_DATA", str(tmp_path))
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text("<html>Not found</html>")
    with pytest.raises(UserError, match=f"{path} is damaged"):
        load()


def test_the_real_lexicons(shared_data):
    words, vectors = lexicons.glove()
    assert vectors.dtype == "float32" and vectors.shape == (len(words), 300)
    assert vectors[words.index("the"), :3] == pytest.approx([0.27204, -0.06203, -0.1884], abs=1e-3)
    assert lexicons.neighbour_table("counterfitted-genetic")["movie"][0] == "film"
    assert lexicons.neighbour_table("counterfitted")["nunnery"][0] == "convent"
    assert len(lexicons.stop_words("nltk")) == 198
    tagged = lexicons.pos_tagger().tag(["She", "liked", "the", "new", "film"])
    tags = [lexicons.universal_tag(tag) for _, tag in tagged]
    assert tags == ["PRON", "VERB", "DET", "ADJ", "NOUN"]


def test_universal_tags_agree_with_the_published_table(shared_data):
    with zipfile.ZipFile(shared_data / "nltk_data/taggers/universal_tagset.zip") as archive:
        lines = archive.read("universal_tagset/en-ptb.map").decode().splitlines()
    published = dict(line.split("\t") for line in lines)
    for tag in lexicons.pos_tagger().classes:
        assert lexicons.universal_tag(tag) == published[tag]
