import ast
import json
import re
import sysconfig
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tann_pyg import from_python
from tests.convert.versions import since
from tests.helpers import CHILD_OF, assert_same_tree, subtrees, texts


def outline(tree):
    """The tree as ``field=Type:name:constant(children)``."""
    own = [{} for _ in range(tree["node"].num_nodes)]
    for domain in tree.domain_names:
        for text, node in zip(texts(tree, domain), tree.payload(domain)[1].tolist(), strict=True):
            assert domain not in own[node]
            own[node][domain] = text
    pairs = tree[CHILD_OF].edge_index.t().tolist()

    def show(node):
        label = ":".join(own[node][key] for key in ("type", "name", "constant") if key in own[node])
        below = [f"{own[child]['field']}={show(child)}" for child, end in pairs if end == node]
        return f"{label}({', '.join(below)})" if below else label

    return show(0)


def test_a_program_keeps_its_types_fields_names_and_constants():
    tree = from_python("x = a - 1")
    assert outline(tree) == (
        "Module(body=Assign(targets=Name:x(ctx=Store), "
        "value=BinOp(left=Name:a(ctx=Load), op=Sub, right=Constant:1)))"
    )
    assert tree["link"].position.tolist() == [0, 0, 1, 0, 0, 1, 2, 0]


def test_cpythons_shared_objects_give_no_node_two_parents():
    tree = from_python("a + b + c")
    assert sorted(tree[CHILD_OF].edge_index[0].tolist()) == list(range(1, tree["node"].num_nodes))
    assert Counter(texts(tree, "type"))["Load"] == 3


def test_a_node_has_its_own_line_or_else_its_parents():
    tree = from_python("\nmatch (a\n  + b):\n case [\n  c]: pass")
    assert sorted(zip(tree["node"].line.tolist(), texts(tree, "type"), strict=True)) == [
        *((0, "Module"), (2, "Add"), (2, "BinOp"), (2, "Load"), (2, "Match"), (2, "Name")),
        *((3, "Load"), (3, "Name"), (4, "MatchSequence"), (4, "match_case")),
        *((5, "MatchAs"), (5, "Pass")),
    ]
    assert from_python(ast.Name("a", ast.Load()))["node"].line.tolist() == [0, 0]


# No two of these mean the same.
PROGRAMS = [
    *("", "a - b", "b - a", "x[a:]", "x[:a]", "x[::a]", "x[a]", "x[a,]", "a.b", "b.a"),
    *("1", "1.0", "'1'", "b'1'", "1j", "True", "'True'", "None", "'None'", "...", "''", "0"),
    *("1e999", "0x" + "f" * 5000, "0x" + "f" * 5001, r"'\ud800'", r"'\0'", "naïve = '😀'"),
    *("{**a}", "{None: a}", "{**a, b: c}", "{a: b, **c}", "f(*a)", "f(**a)", "f(a=a)"),
    *("def f(*, p): pass", "def f(p): pass", "def f(p, /): pass", "def f(*p): pass"),
    *("def f(*, p=1, q): pass", "def f(*, p, q=1): pass", "async def f(p): pass"),
    *("import a as b", "import b as a", "import a.b", "import a, b", "from a import *"),
    *("from a import b", "from .a import b", "from ..a import b", "from . import b"),
    *("global a, b", "global b, a", "nonlocal a, b", "lambda: (yield)", "(a := 1)"),
    *("f'{a}'", "f'{a!r}'", "f'{a!s}'", "f'{a:{b}}'", "a < b <= c", "a <= b < c"),
    *("[a for a in b]", "[a async for a in b]", "raise a from b", "raise b from a"),
    *("if a: b; c", "if a: b\nelse: c", "try: a\nexcept E as e: b", "try: a\nexcept* E as e: b"),
    *(f"match v:\n case {case}: a" for case in ("None", "False", "_", "x", "[*x]", "{**x}")),
    *(f"match v:\n case {case}: a" for case in ("P(x=1, y=2)", "P(y=1, x=2)", "1 | 2 as x")),
]


def test_different_programs_give_different_trees():
    trees = list(map(from_python, PROGRAMS))
    assert all(tree.validate() for tree in trees)
    assert len(set(map(outline, trees))) == len(PROGRAMS)


NEW_SYNTAX = [
    (
        "type A[T: b, *U, **V] = c",
        "TypeAlias(name=Name:A, type_params=TypeVar:T(bound=Name:b), "
        "type_params=TypeVarTuple:U, type_params=ParamSpec:V, value=Name:c)",
    ),
    since(
        "3.13",
        "class A[T = b]: pass",
        "ClassDef:A(body=Pass, type_params=TypeVar:T(default_value=Name:b))",
    ),
    since(
        "3.14",
        "t'a{ b !r:c}'",
        "Expr(value=TemplateStr(values=Constant:'a', values=Interpolation:conversion=114("
        "value=Name:b, format_spec=JoinedStr(values=Constant:'c'))))",
    ),
    since(
        "3.14",
        "try: pass\nexcept A, B: pass",
        "Try(body=Pass, handlers=ExceptHandler(type=Tuple(elts=Name:A, elts=Name:B), body=Pass))",
    ),
    since("3.15", "lazy import a", "Import:is_lazy=1(names=alias:a)"),
    since("3.15", "lazy from a import b", "ImportFrom:a:is_lazy=1(names=alias:b)"),
    since(
        "3.15",
        "[*a for a in b]",
        "Expr(value=ListComp(elt=Starred(value=Name:a), "
        "generators=comprehension(target=Name:a, iter=Name:b)))",
    ),
    since(
        "3.15",
        "{**a for a in b}",
        "Expr(value=DictComp(key=Name:a, generators=comprehension(target=Name:a, iter=Name:b)))",
    ),
]
# As Python 3.11 gave them, before these nodes gained fields and f-strings a new parser.
OLD_SYNTAX = [
    ("import a", "Import(names=alias:a)"),
    ("from .a import b", "ImportFrom:a:level=1(names=alias:b)"),
    ("def f(): pass", "FunctionDef:f(args=arguments, body=Pass)"),
    ("class A: pass", "ClassDef:A(body=Pass)"),
    ("type = lazy", "Assign(targets=Name:type, value=Name:lazy)"),
    since(
        "3.14",
        "'' f'a{b = :{c}}' ''",
        "Expr(value=JoinedStr(values=Constant:'ab = ', values=FormattedValue(value=Name:b, "
        "format_spec=JoinedStr(values=FormattedValue(value=Name:c)))))",
    ),
]


@pytest.mark.parametrize(("source", "expected"), NEW_SYNTAX + OLD_SYNTAX)
def test_each_versions_syntax_gives_this_tree(source, expected):
    found = re.sub(r"\(ctx=\w+\)|, ctx=\w+", "", outline(from_python(source)))
    assert found == f"Module(body={expected})"


@pytest.mark.parametrize("source", [since("3.15", "lazy from .a import b")])
def test_a_lazy_relative_import_keeps_both_flags(source):
    assert texts(from_python(source), "constant") == ["level=1", "is_lazy=1"]


@pytest.mark.parametrize("source", [since("3.14", "t'{secret} secret {secret=:secret}'")])
def test_without_names_a_template_keeps_no_text(source):
    other = source.replace("secret", "b")
    assert_same_tree(from_python(source, names=False), from_python(other, names=False))


@pytest.mark.parametrize(
    "source",
    [
        "x = ( u'é' )  # a comment\n\n",
        'x = "\\xe9"\r\n',
        "\ufeffx = 'é'",
        "x = 'é'".encode(),
        "x = 'é'".encode("utf-8-sig"),
        "# coding: latin-1\nx = 'é'".encode("latin-1"),
        "# coding: latin-1\nx = 'é'",
        ast.parse("x = 'é'"),
    ],
)
def test_spelling_and_encoding_do_not_matter(source):
    found, expected = from_python(source), from_python("x = 'é'")
    del found["node"].line, expected["node"].line
    assert_same_tree(found, expected)


def test_without_names_no_identifier_or_string_is_kept():
    source = "import {0} as {0}\nglobal {0}\ndef {0}({0}): return {0}.{0}({0}='{0}', a=b'{0}') + 1"
    first, second = (from_python(source.format(name), names=False) for name in ("secret", "b"))
    assert_same_tree(first, second)
    assert not any("secret" in text for text in first.strings.texts())
    assert first.converter != from_python("").converter
    assert subtrees(from_python("1", names=False)) != subtrees(from_python("2", names=False))


@pytest.mark.parametrize("flow", [False, True])
@pytest.mark.parametrize("indent", ["    ", "\t"])
def test_an_indented_method_is_read_with_its_lines_and_strings(indent, flow):
    method = "# size\n{0}@cache\n{0}def size(self):\n{0}{0}return '''a\n b\nc'''\n"
    tree = from_python(method.format(indent).encode("utf-8-sig"), flow=flow)
    expected = from_python(method.replace("{0}{0}", " ").format(""), flow=flow)
    assert tree["node"].line.equal(expected["node"].line)
    for domain in ("type", "name", "constant"):
        assert texts(tree, domain) == texts(expected, domain)


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("  a\n  b b", 2, "invalid syntax"),
        ("  a\nb", 1, "unexpected indent"),
        ("  a\nelse: b", 1, "unexpected indent"),
        ("a\n  b", 2, "unexpected indent"),
        ("print 'a'", 1, "Python 2"),
    ],
)
def test_an_error_names_the_running_version_as_a_tree_does(source, line, cause):
    version = sysconfig.get_python_version()
    with pytest.raises(SyntaxError, match=f"{cause}.*Python {version}") as caught:
        from_python(source)
    assert caught.value.lineno == line
    assert json.loads(from_python("a").converter)["grammars"] == {"Python": version}


def test_threads_neither_change_the_warning_filters_nor_lose_a_warning():
    def convert(number):
        from_python("a = '\\d' if 1else 2\n" * 300)
        warnings.warn(str(number), SyntaxWarning, stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(convert, range(12)))
        assert warnings.filters == before
    assert sorted(int(str(each.message)) for each in caught) == list(range(12))


def test_an_invalid_escape_gives_no_warning():
    assert texts(from_python(r"'\d'"), "constant") == [r"'\d'"]


@pytest.mark.parametrize(
    ("source", "kind", "count"),
    [(" + ".join(["a"] * 1500), "BinOp", 1499), ("if a: b\n" + "elif a: b\n" * 400, "If", 401)],
    ids=["sum", "ladder"],
)
def test_a_deep_program_converts(source, kind, count):
    assert Counter(texts(from_python(source), "type"))[kind] == count


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("a = 1\ndef f(:\n", 2),
        ("if a:\nb", 2),
        (b"a = 1\nb = '\xe9'", 2),
        ("a\0", None),
        ("'\ud800'", None),
        ("-" * 100_000 + "a", None),
    ],
    ids=["syntax", "indentation", "encoding", "null byte", "surrogate", "too deep"],
)
def test_source_that_does_not_parse_is_named_with_its_line(source, line):
    with pytest.raises(SyntaxError) as caught:
        from_python(source, filename="broken.py")
    assert caught.value.filename == "broken.py"
    assert line in (None, caught.value.lineno)


def test_a_path_is_not_taken_for_source():
    with pytest.raises(TypeError, match="read_bytes"):
        from_python(Path("program.py"))


@pytest.mark.parametrize(
    "path",
    sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::20],
    ids=lambda path: path.name,
)
def test_the_standard_library_keeps_every_node_and_link(path):
    module, tree = ast.parse(path.read_bytes()), from_python(path.read_bytes())
    assert tree.validate()
    kinds = texts(tree, "type")
    found = Counter((kinds[a], kinds[b]) for a, b in tree[CHILD_OF].edge_index.t().tolist())
    assert {
        pair: n for pair, n in found.items() if pair[0] not in ("identifier", "None")
    } == Counter(
        (type(child).__name__, type(parent).__name__)
        for parent in ast.walk(module)
        for child in ast.iter_child_nodes(parent)
    )
    names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    assert names <= set(texts(tree, "name"))
