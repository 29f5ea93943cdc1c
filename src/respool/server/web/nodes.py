"""What the page is given to show: text, or an element as its tag, its attributes and its children."""

Element = tuple[str, dict[str, str], list["Node"]]
Node = str | Element
