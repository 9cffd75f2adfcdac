import json
import random
import sys
from importlib import metadata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tann_pyg import from_python
from tann_pyg.convert import tree_sitter as module
from tann_pyg.convert.tree_sitter import EXTENSIONS, from_source
from tests.convert.outlines import nodes_of, outline, texts

PROGRAMS = {
    "c": '#define SECRET secret\nint secret(int a) {\n  puts("secret"); return a - 7;\n}',
    "cpp": 'namespace secret { int f(Secret a) {\n  a.secret = R"(secret)";\n  return a - 7;\n} }',
    "java": 'class Secret { int f(int a) {\n  secret("secret");\n  return a - 7;\n} }',
    "javascript": "function f({secret}) {\n  g(`secret`, /secret/, <p>secret</p>)\n  return a - 7}",
    "go": 'package secret\nfunc f(a int) int { secret: g("secret", `secret`)\n  return a - 7\n}',
    "rust": 'fn f<\'secret>(a: i32) -> i32 {\n  secret!("secret", secret);\n  a - 7\n}',
}
BODIES = {
    "c": "void f() { %s; }",
    "cpp": "void f() { %s; }",
    "java": "class A { void f() { %s; } }",
    "javascript": "async function f() { %s; }",
    "go": "package p\nfunc f() { %s; }",
    "rust": "fn f() { %s; }",
}
PROSE = """It was late, and the rain hadn't stopped since noon.
We walked to the station (two miles or so) without a word.
Nobody was there; the last train, as we learned, had left at 9.
"""
PYTHON = """import sys
def main():
    n = int(input())
    for i in range(n):
        if i % 2 == 0 and i not in seen:
            print(i)
"""


def whole(source, language, **options):
    return outline(from_source(source, language, **options), "type", "field", "name", "constant")


@pytest.mark.parametrize("language", PROGRAMS)
def test_a_subtraction_has_its_operands_operator_and_line(language):
    tree = from_source(PROGRAMS[language], language)
    assert tree.validate()
    assert tree.domain_names == ["type", "field", "name", "constant"]
    nodes = nodes_of(tree)
    (number,) = (i for i, node in enumerate(nodes) if node["type"] == "binary_expression")
    left, operator, right = (nodes[child] for child in nodes[number]["children"])
    assert (left["field"], left["name"]) == ("left", "a")
    assert (operator["field"], operator["type"]) == ("operator", "-")
    assert (right["field"], right["constant"]) == ("right", "7")
    assert tree["node"].line[number] == 3
    assert "ERROR" not in tree.strings.texts()


def test_punctuation_and_implied_keywords_are_dropped():
    statement = (
        "if_statement",
        ("parenthesized_expression", ("identifier",)),
        ("return_statement",),
    )
    tree = from_source("if (a) return;", "c")
    assert outline(tree, "type") == ("translation_unit", statement)
    assert tree["link"].position.tolist() == [0, 0, 0, 1]


DISTINCT = {
    "c": "x = a-b|x = a+b|x = b-a|x += a|x = a<b|x = a>b|i++|++i|i--|a.b|a->b|*a|&a|int a|long a"
    "|unsigned a|float a|static int a|const int a|int *a|int a[]|f(a, b)|f((a, b))|x = 1|x = '1'"
    "|for (a;;)|for (;a;)|for (;;a)|break|continue|switch (a) {default: b;}",
    "cpp": "delete p|delete[] p|int &a = b|int &&a = b|[=]{}|[&]{}|[]{}|a::b|a.b|a<b>()"
    "|struct A {}|class A {}|class A : public B {}|class A : private B {}"
    "|A operator<(A)|A operator>(A)|A operator()(A)|A operator[](A)|A operator,(A)",
    "java": "int[] a|int[][] a|long[] a|final int[] a|x = a>>b|x = a>>>b|x = true|x = false"
    "|A<? extends B> a|A<? super B> a|x = A::new|x = A::b|x = A.b",
    "javascript": "let a|var a|a == b|a === b|a.b|a?.b|for (a in b)|for (a of b)|await a|typeof a"
    "|for await (a of b)|[a]|[, a]|[,, a]|[a, b]|[a,, b]|[...a]|a => b|async a => b"
    "|`a${b}`|`a${c}`",
    "go": "a = b|a := b|x = a[1:]|x = a[:1]|var c chan int|var c <-chan int|var c chan<- int"
    "|go f()|defer f()|f(a)|f(a...)|for a = range b {}|for a := range b {}",
    "rust": "let a|let mut a|&a|&mut a|-a|!a|*a|a..b|a..=b|a..|..a|a?|[a; 2]|[a, 2]|(a)|(a,)"
    "|m![a; 2]|m![a, 2]|m!(a[0])|m!(a(0))|m!(a, -b)|m!(a - b)|m!(a < b)|m!(a > b)|true|false",
}


@pytest.mark.parametrize("language", DISTINCT)
def test_statements_that_mean_different_things_differ(language):
    seen = {}
    for statement in DISTINCT[language].split("|"):
        tree = whole(BODIES[language] % statement, language)
        assert "ERROR" not in str(tree), statement
        assert seen.setdefault(tree, statement) == statement


@pytest.mark.parametrize(
    ("language", "first", "second"),
    [
        ("c", "#define N  1 + 2 // sum\nint a;", "#define N 1 + \\\n 2\nint /* x */ a ;"),
        ("javascript", "x = [[a,], b,];", "#!/bin/node\nx = [[a] // one,\n, b]"),
        ("javascript", "<p>a b</p>", "<p>\n  a\n  b\n</p>"),
        ("rust", "/// Does it.\nfn f(a: A,) {}", "fn f(a: A) { /* no */ }"),
    ],
)
def test_layout_and_comments_change_nothing(language, first, second):
    assert whole(first, language) == whole(second, language)


@pytest.mark.parametrize("language", PROGRAMS)
def test_without_names_no_identifier_or_text_is_left(language):
    tree = from_source(PROGRAMS[language], language, names=False)
    assert "secret" not in " ".join(tree.strings.texts()).lower()
    assert set(texts(tree, "constant")) >= {"7", "str"}
    assert tree.converter != from_source(PROGRAMS[language], language).converter


@pytest.mark.parametrize("language", PROGRAMS)
def test_a_file_reads_the_same_however_it_was_saved(language):
    clean = PROGRAMS[language]
    for saved in (
        clean.replace("\n", "\r\n").encode("utf-8-sig"),
        clean.replace("\n", "\r"),
        f"{clean} // café".encode("latin-1"),
        f"{clean}\0",
    ):
        assert whole(saved, language) == whole(clean, language)
        lines = (from_source(text, language)["node"].line for text in (saved, clean))
        assert next(lines).equal(next(lines))
    with pytest.raises(SyntaxError, match="UTF-16"):
        from_source(clean.encode("utf-16"), language)


@pytest.mark.parametrize("language", PROGRAMS)
def test_prose_and_binary_data_are_refused_with_a_place(language):
    noise = random.Random(0).randbytes(2000)
    for source in (PROSE, PROSE.replace("\n", " "), noise):
        with pytest.raises(SyntaxError, match=f"not read as {language}") as caught:
            from_source(source, language, filename="a.txt")
        assert (caught.value.filename, caught.value.lineno) == ("a.txt", 1)


@pytest.mark.parametrize("language", ["c", "cpp", "java", "go", "rust"])
def test_another_language_is_refused(language):
    with pytest.raises(SyntaxError, match="another language"):
        from_source(PYTHON, language)


@pytest.mark.parametrize(("encoding", "word"), [("shift_jis", "能"), ("big5", "功"), ("gbk", "乗")])
def test_a_character_that_ends_in_a_backslashs_byte_swallows_nothing(encoding, word):
    source = f'int f() {{ // {word}\r\n  g("{word}", "{word}");\n  return 1;\n}}'
    assert word.encode(encoding).endswith(b"\\")
    assert whole(source.encode(encoding), "c", names=False) == whole(source, "c", names=False)


def test_an_escape_after_a_letter_of_one_byte_stays_one():
    tree = from_source('s = "\\"é\\"";'.encode("latin-1"), "c")
    assert texts(tree, "constant") == ['"\\"\\xe9\\""']


def test_a_tree_records_its_grammars_version():
    grammars = json.loads(from_source("", "go").converter)["grammars"]
    assert grammars == {"tree-sitter-go": metadata.version("tree-sitter-go")}


def test_the_place_counts_characters():
    with pytest.raises(SyntaxError) as caught:
        from_source("\n/* é */ ) ) ) ) )", "c")
    assert (caught.value.lineno, caught.value.offset) == (2, 9)
    assert caught.value.text == "/* é */ ) ) ) ) )"


@pytest.mark.parametrize(
    "source",
    [
        "int main() { return 0 }",
        "static int COLD main(void) { return probe(&card); }",
        "int WINAPI main(IN int a);",
        "int main() {\n  int a = 1;\n  if (a) {\n    a++;\n  return a;\n}",
        "EXPORT int API main() {\n  int s = 0;\n  rep(i, n) s += i;\n  f(s);\n  return s;\n}",
    ],
)
def test_a_program_with_a_slip_or_macros_converts(source):
    tree = from_source(source, "cpp")
    assert "main" in texts(tree, "name")
    assert "" not in tree.strings.texts()


@given(
    st.sampled_from(sorted(PROGRAMS)), st.integers(0, 70), st.integers(0, 9), st.text(max_size=4)
)
def test_a_damaged_program_is_a_valid_tree_or_a_syntax_error(language, start, length, text):
    source = PROGRAMS[language][:start] + text + PROGRAMS[language][start + length :]
    try:
        assert from_source(source, language).validate()
    except SyntaxError as error:
        assert 1 <= error.lineno <= len(source.splitlines()) + 1


def test_deep_nesting_converts():
    tree = from_source(f"int a = {'(' * 100_000}1{')' * 100_000};", "c")
    assert texts(tree, "type").count("parenthesized_expression") == 100_000
    with pytest.raises(SyntaxError):
        from_source("int a = " + "(" * 100_000, "c")


def test_an_empty_source_is_a_lone_root():
    assert outline(from_source("// nothing", "java"), "type") == ("program",)


def test_languages_go_by_their_usual_spellings():
    for spelling in ("C++", "c++", "CPP", ".cc"):
        assert whole(PROGRAMS["cpp"], spelling) == whole(PROGRAMS["cpp"], "cpp")
    assert whole("let a", "js") == whole("let a", "JavaScript")
    assert set(EXTENSIONS.values()) == {*PROGRAMS, "python"}
    tree, expected = from_source("a = 1", "python", names=False), from_python("a = 1", names=False)
    assert (tree.converter, nodes_of(tree)) == (expected.converter, nodes_of(expected))


def test_an_unknown_language_or_a_missing_grammar_names_the_extra(monkeypatch):
    with pytest.raises(ValueError, match=r"'cobol'.*rust.*tann-pyg\[code\]"):
        from_source("", "cobol")
    module._grammar.cache_clear()
    monkeypatch.setitem(sys.modules, "tree_sitter_go", None)
    with pytest.raises(ImportError, match=r"tann-pyg\[code\]"):
        from_source("", "go")


def test_a_path_is_no_source(tmp_path):
    with pytest.raises(TypeError, match="read_bytes"):
        from_source(tmp_path, "c")


def test_prose_between_apostrophes_is_no_evidence_of_code():
    with pytest.raises(SyntaxError):
        from_source(f"We don't {'really ' * 50}think that it's any good at all", "cpp")


def test_a_double_byte_character_before_a_single_quote_does_not_escape_it():
    source = "var a='表';\nf(a);\nvar b='x';\n"
    expected = texts(from_source(source, "js"), "type")
    assert texts(from_source(source.encode("shift_jis"), "js"), "type") == expected
