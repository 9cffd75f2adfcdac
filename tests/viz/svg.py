"""A picture, read back from its SVG."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
KEPT = ["<b>", '"', "'", "\\N", "\\", "\\\\G\\", "$x$", "$\\frac$", "&amp;", "&#0;", "=1+1"]
KEPT += ["_hidden", "]]>", "<!-- a", "{a|b}", "%s", "日本語", "שלום", "привет", "🌳"]
TEXTS = {text: text for text in KEPT} | {
    "a\0b\x1b\n": "a\\x00b\\x1b\\n",
    "\ud800\uffff": "\\ud800\\uffff",
    "\u202egpj.exe": "\\u202egpj.exe",
    "": "''",
}
"""Users' texts, each with what a picture shows."""


def texts_in(element):
    """Parsing fails unless the picture is well-formed XML."""
    if hasattr(element, "svg"):
        element = ElementTree.fromstring(element.svg())
    return [(text.text or "").replace("\xa0", " ") for text in element.iter(f"{SVG}text")]


class Drawn:
    """The boxes of a Graphviz picture by their names, and its edges."""

    def __init__(self, picture):
        root = ElementTree.fromstring(picture.svg())
        self.texts, self.boxes, self.edges = texts_in(root), {}, []
        for group in root.iter(f"{SVG}g"):
            name, outline = group.findtext(f"{SVG}title"), group.find(f".//{SVG}path")
            if group.get("class") == "node" and not name.startswith(("band", "level")):
                self.boxes[name] = Part(name, group, outline)
            elif group.get("class") == "edge":
                self.edges.append(Part(tuple(name.split("->")), group, outline))
        self.links = [edge for edge in self.edges if not edge.dashes]
        self.arcs = [edge for edge in self.edges if edge.dashes == "5,2"]
        self.nodes = {int(name): box for name, box in self.boxes.items() if "+" not in name}
        self.folds = [
            int(box.texts[0].split()[1].replace(",", ""))
            for name, box in self.boxes.items()
            if "+" in name
        ]


class Part:
    def __init__(self, name, group, outline):
        self.name, self.texts = name, texts_in(group)
        self.fill, self.stroke = outline.get("fill"), outline.get("stroke")
        self.dashes, self.width = outline.get("stroke-dasharray"), outline.get("stroke-width", "1")
        self.has_arrow = group.find(f"{SVG}polygon") is not None
        points = outline.get("d").replace("M", " ").replace("C", " ").split()
        xs, ys = zip(*(map(float, point.split(",")) for point in points), strict=True)
        self.x, self.y = (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2
