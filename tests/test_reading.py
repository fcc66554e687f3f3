import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_utils.models import _reading, read_text

TEXT = "“Café,” said Zoë — it cost €5.\n\nNaïve façade\n"
SAVED_AS = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "utf-16-le"),
    (b"", "utf-16-be"),
    (b"", "cp1252"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def save_and_read(raw, name="my téxt.txt", **options):
        (path := folder / name).write_bytes(raw)
        return read_text(str(path), **options)

    folder = tmp_path_factory.mktemp("texts")
    return save_and_read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "encoding"), SAVED_AS)
def test_every_way_of_saving_gives_the_same_text(read, mark, encoding, line_end):
    assert read(mark + TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("„Das ist süß“", "cp1252"),
        ("It’s £5, or €6.", "cp1252"),
        ("Le chat affamé attendait près de la fenêtre, où il a passé Noël.", "cp1252"),
        ("Il gatto è così affamato che non può più aspettare, però resta lì.", "cp1252"),
        ("El niño comió mañana.", "cp1252"),
        ("Não há ação sem razão.", "cp1252"),
        ("Han är här på ön.", "cp1252"),
        pytest.param("The cat waited. " * 20_000 + "Café ½", "cp1252", id="a late accent"),
        pytest.param("The cat waited. " * 20_000 + "Café 猫", "utf-8", id="late UTF-8"),
        ("Głodny kot czekał pod stołem, aż skończą się ćwiczenia.", "cp1250"),
        ("Голодная кошка ждала под столом.", "cp1251"),
        ("Голодная кошка ждала под столом.", "koi8-r"),
        ("Привет, мир", "utf-16-le"),
        ("お腹を空かせた猫がテーブルの下で待っていた。", "shift_jis"),
        ("お腹を空かせた猫がテーブルの下で待っていた。", "euc-jp"),
        ("The cat, 猫", "utf-32"),
    ],
)
def test_a_text_in_its_usual_code_page_comes_back(read, text, encoding):
    assert read(text.encode(encoding)) == text


@given(text=st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_any_text_with_a_known_encoding_comes_back(read, text):
    for mark, encoding in SAVED_AS[:4]:
        assert read(mark + text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ("Café".encode() + " é".encode("cp1252"), "damaged"),
        ("猫が待っていた。".encode("utf-16-le"), "cannot be told"),
        (codecs.BOM_UTF16_LE + b"a\0b", "damaged"),
        (b"%PDF-1.7 text", "is a PDF"),
        (b"PK\x03\x04", "Word document"),
        (b"\xd0\xcf\x11\xe0", "Word document"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(read, raw, words):
    with pytest.raises(ValueError, match=words):
        read(raw)


def test_naming_the_encoding_settles_it(read):
    assert read("Привет".encode("cp1251"), encoding="cp1251") == "Привет"
    with pytest.raises(ValueError, match="no encoding"):
        read(b"a", encoding="klingon")


def test_a_wrong_path_is_explained(read, tmp_path):
    for path, words in [(tmp_path, "folder"), (tmp_path / "no", "not exist"), (None, "name")]:
        with pytest.raises(ValueError, match=words):
            read_text(path)
    with pytest.raises(ValueError, match="essay.DOCX is a Word document"):
        read(b"", "essay.DOCX")


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with (path := tmp_path / "huge.txt").open("wb") as file:
        file.truncate(_reading._MOST_BYTES + 1)
    monkeypatch.setattr(type(path), "read_bytes", pytest.fail)
    with pytest.raises(ValueError, match="limit is 50 MB"):
        read_text(path)
