"""Whatever users name things, it stays text."""

import re
from html import unescape

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.render import macro

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"`*_~[]()<>|\\!#&-+=$@ \n\ra1.", "@admin", "#12", "<b>", "https://a.b", "```", "&amp;"]
names = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join)


@settings(max_examples=300)
@given(job=names, reason=names)
def test_names_add_no_markup_mention_or_link(job, reason):
    html = MARKDOWN.render(macro("replies.md.j2", "not_run", job=job, reason=reason))

    assert re.findall(r"<(\w+)", html) == ["p", "strong", "code"]
    outside_code = unescape(html.partition("</code>")[2])
    assert not re.search(r"@\w|#\d|://", outside_code)
    said = outside_code.removeprefix(" was not run.</strong>").removesuffix("</p>\n")
    assert said.replace("\u200b", "").split() == reason.split()
