from html.parser import HTMLParser

from owc_embed.report.page import Heading, Paragraph, Plot, Table, render_page


def test_all_text_is_escaped():
    text = '"><b>R&D</b> µ'
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    blocks = [Heading(text), Paragraph(text), Table([text], [[text, text]]), Plot(b"<svg/>", text, text)]
    parser.feed(render_page(text, blocks).decode())
    assert texts.count(text) == 8
    assert "b" not in dict(tags)
    assert dict(tags)["img"] == {"alt": text, "src": "data:image/svg+xml;base64,PHN2Zy8+"}
