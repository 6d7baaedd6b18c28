"""Prose whose numbers are computed."""


def say(text: str) -> None:
    """Show Markdown as a notebook cell's output."""
    from IPython.display import Markdown, display  # only notebooks have IPython

    display(Markdown(text))
