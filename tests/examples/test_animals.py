from examples.papers import animals
from tann_pyg.nn import AncestorNet


def test_the_roots_expose_the_posts_plurals():
    net = AncestorNet.from_edges(animals.hierarchy())
    assert set(net.roots) == {"animals", "bird", "reptile", "amphibian"}
    assert list(net.ancestors("salmon")) == ["salmon", "fish", "vertibrates", "animals"]
    assert list(net.ancestors("eagle")) == ["eagle", "bird"]
    assert list(net.ancestors("birds")) == ["birds", "vertibrates", "animals"]


def test_the_second_network_needs_the_ancestors(capsys):
    animals.main()
    *_, with_ancestors, without = lines = capsys.readouterr().out.splitlines()
    assert "  roots: animals" in lines
    assert with_ancestors == "  from ancestors: 100%"
    assert int(without.split()[-1].rstrip("%")) <= 50
