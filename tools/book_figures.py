"""A Sphinx extension: numbered figures, sliders and folds, from plain notebooks."""

from pathlib import Path

import nbformat
from docutils import nodes

OPEN, CLOSE = '<details class="solution"><summary>Solution</summary>', "</details>"


def fold_solutions(app, docname, page_text):
    """Put each run of cells tagged ``solution`` inside one fold."""
    if not str(app.env.doc2path(docname)).endswith(".ipynb"):
        return
    notebook = nbformat.reads(page_text[0], 4)
    cells, inside = [], False
    for cell in notebook.cells:
        if ("solution" in cell.metadata.get("tags", ())) != inside:
            cells.append(nbformat.v4.new_markdown_cell(CLOSE if inside else OPEN))
            inside = not inside
        cells.append(cell)
    notebook.cells = cells + [nbformat.v4.new_markdown_cell(CLOSE)] * inside
    page_text[0] = nbformat.writes(notebook)


def marked(node, **wanted):
    """The containers under a node that MyST-NB has marked so."""
    return [
        container
        for container in node.findall(nodes.container)
        if all(container.get(key) == value for key, value in wanted.items())
    ]


def numbered(app, doctree, name, image, caption):
    """A figure that Sphinx numbers, and that ``name`` or ``page.ipynb#name`` links to."""
    figure = nodes.figure("", image, nodes.caption("", "", *caption), ids=[name])
    doctree.ids[name] = figure
    slugs = app.env.metadata[app.env.docname].setdefault("myst_slugs", {})
    slugs[name] = (0, name, "the figure")
    app.env.get_domain("std").note_hyperlink_target(name, app.env.docname, name, "the figure")
    return figure


def number_outputs(app, doctree):
    """Join each picture from ``runs.show_figure`` or ``runs.show_slider`` with its caption."""
    if not (cells := marked(doctree, nb_element="cell_code")):
        return
    # As the build ran it, or as it was committed. The tree keeps no output's metadata.
    path = Path(app.env.mystnb_config.output_folder, f"{app.env.docname}.ipynb")
    notebook = nbformat.read(path, 4)
    for cell in cells:
        outputs = notebook.cells[cell["cell_index"]].outputs
        outputs = [output for output in outputs if "data" in output]
        bundles = marked(cell, nb_element="mime_bundle")
        for output, picture, caption_bundle in zip(outputs, bundles, bundles[1:]):
            if not (about := output.metadata.get("figure")):
                continue
            image = picture.next_node(nodes.image)
            image["alt"] = about["alt"]
            caption = caption_bundle.next_node(nodes.paragraph).children
            figure = numbered(app, doctree, about["name"], image, caption)
            if "slider" in about:
                data = about["slider"].replace("<", "\\u003c")
                script = f'<script type="application/json" class="slider">{data}</script>'
                figure.insert(1, nodes.raw("", script, format="html"))
            caption_bundle.parent.remove(caption_bundle)
            picture.parent.replace(picture, figure)


def number_images(app, doctree):
    """Markdown's ``![alt](file "caption")``, alone in a paragraph, is a figure too."""
    for image in list(doctree.findall(nodes.image)):
        line = image.parent
        if "title" in image and isinstance(line, nodes.paragraph) and len(line) == 1:
            name = nodes.make_id(f"figure-{Path(image['uri']).stem}")
            caption = [nodes.Text(image.attributes.pop("title"))]
            line.parent.replace(line, numbered(app, doctree, name, image, caption))


def join_folds(app, doctree):
    """Folded cells that follow one another, with nothing shown between them, share one fold."""
    for cell in marked(doctree, nb_element="cell_code", hide_mode="input"):
        after = cell.next_node(siblings=True, descend=False)
        is_folded = isinstance(after, nodes.container) and after.get("hide_mode") == "input"
        if is_folded and not any(map(len, cell[1:])):
            after[0][:0] = list(cell[0])
            cell.parent.remove(cell)


def setup(app):
    app.connect("source-read", fold_solutions)
    app.connect("doctree-read", number_outputs, priority=100)
    app.connect("doctree-read", number_images, priority=100)
    app.connect("doctree-read", join_folds, priority=101)
    return {"parallel_read_safe": True}
