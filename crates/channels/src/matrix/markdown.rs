//! Renders Markdown as HTML for Matrix clients. The output contains no link, image or tag from the input, so it cannot
//! fake a mention, load remote content or unfurl. URLs are rendered as code, which clients do not linkify.

use pulldown_cmark::html::push_html;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};
use threadbound_core::chat::conversation::Format;
use threadbound_core::id::UserId;

/// JSON takes up to six bytes for a unit, which leaves room for the choices.
pub(super) const FORMAT: Format = Format { uses_bang_prefix: true, ..Format::with_max_len(8000) };

pub(super) fn render_markdown(markdown: &str) -> String {
    let parser = Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH);
    // A line such as `[1]: notes.txt` would otherwise vanish.
    let mut definitions: Vec<_> =
        parser.reference_definitions().iter().map(|(_, definition)| definition.span.clone()).collect();
    definitions.sort_by_key(|span| span.start);
    let mut sanitizer = Sanitizer::default();
    TextMergeStream::new(parser).for_each(|event| sanitizer.push_event(event));
    for span in definitions {
        sanitizer.events.push(Event::Start(Tag::Paragraph));
        sanitizer.push_text(&markdown[span]);
        sanitizer.events.push(Event::End(TagEnd::Paragraph));
    }
    events_to_html(sanitizer.events)
}

pub(super) fn render_verbatim(text: &str) -> String {
    events_to_html([
        Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::Text(text.into()),
        Event::End(TagEnd::CodeBlock),
    ])
}

/// Puts a pill for `user` at the start.
pub(super) fn prepend_mention(user: Option<&UserId>, rest: String) -> String {
    let Some(user) = user else { return rest };
    let dest_url = format!("https://matrix.to/#/{user}").into();
    let link = Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id: "".into() };
    let pill = events_to_html([Event::Start(link), Event::Text(user.as_str().into()), Event::End(TagEnd::Link)]);
    match rest.strip_prefix("<p>") {
        Some(paragraph) => format!("<p>{pill} {paragraph}"),
        None => format!("<p>{pill}</p>{rest}"),
    }
}

fn events_to_html<'a>(events: impl IntoIterator<Item = Event<'a>>) -> String {
    let mut html = String::new();
    push_html(&mut html, events.into_iter());
    html.replace("<br />\n", "<br>").trim_end().to_owned()
}

#[derive(Default)]
struct Sanitizer<'a> {
    events: Vec<Event<'a>>,
    in_code: bool,
    /// For each open link or image, what to show after its text.
    link_urls: Vec<Option<String>>,
}

impl<'a> Sanitizer<'a> {
    fn push_event(&mut self, event: Event<'a>) {
        match event {
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                let is_url_visible = !matches!(link_type, LinkType::Inline) || dest_url.is_empty();
                self.link_urls.push((!is_url_visible).then(|| dest_url.into_string()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                if let Some(url) = self.link_urls.pop().flatten() {
                    self.events.extend([Event::Text(" (".into()), Event::Code(url.into()), Event::Text(")".into())]);
                }
            }
            Event::Start(Tag::HtmlBlock) => self.events.push(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => {
                self.events.pop_if(|last| *last == Event::HardBreak);
                self.events.push(Event::End(TagEnd::Paragraph));
            }
            Event::Html(text) | Event::InlineHtml(text) => self.push_text(&text),
            Event::Text(text) if !self.in_code => self.push_text(&text),
            Event::SoftBreak => self.events.push(Event::HardBreak),
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => {
                self.in_code = !self.in_code;
                self.events.push(event);
            }
            _ => self.events.push(event),
        }
    }

    fn push_text(&mut self, text: &str) {
        for piece in text.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end().trim_end_matches(['.', ',', ':', ';', '!', '?', ')']);
            let (word, rest) = piece.split_at(word.len());
            let make_event = if would_be_linked(word) { Event::Code } else { Event::Text };
            self.events.extend([
                make_event(word.to_owned().into()),
                Event::Text(rest.trim_end_matches('\n').to_owned().into()),
            ]);
            self.events.extend(rest.ends_with('\n').then_some(Event::HardBreak));
        }
    }
}

/// Clients make a pill of `@room` or a user's id, and a link of `example.org/page` even without its scheme.
fn would_be_linked(word: &str) -> bool {
    let is_host = |name: &str| name.rsplit_once('.').is_some_and(|(_, tld)| tld.starts_with(char::is_alphabetic));
    let is_url = word.contains("://") || word.rsplit('/').skip(1).any(is_host);
    is_url || word.trim_start_matches(|ch: char| ch != '@' && !ch.is_alphanumeric()).starts_with('@')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_is_rendered_and_line_breaks_are_kept() {
        assert_eq!(
            render_markdown("**a** ~~b~~\n`c` \\*d"),
            "<p><strong>a</strong> <del>b</del><br><code>c</code> *d</p>"
        );
        assert_eq!(render_markdown("```rust\na < b\n"), "<pre><code class=\"language-rust\">a &lt; b\n</code></pre>");
    }

    #[test]
    fn raw_html_is_escaped() {
        assert_eq!(render_markdown("Vec<b> <br />\nx"), "<p>Vec&lt;b&gt; &lt;br /&gt;<br>x</p>");
        assert_eq!(render_markdown("<mx-reply>\n<img src=x>\n"), "<p>&lt;mx-reply&gt;<br>&lt;img src=x&gt;</p>");
    }

    #[test]
    fn urls_and_mentions_are_rendered_as_code() {
        for (markdown, expected) in [
            ("[Ann](https://matrix.to/#/@ann:x)", "Ann (<code>https://matrix.to/#/@ann:x</code>)"),
            ("![cat](mxc://x/y)", "cat (<code>mxc://x/y</code>)"),
            ("See https://example.org/a.", "See <code>https://example.org/a</code>."),
            (
                "<https://example.org> example.org/a src/a.rs",
                "<code>https://example.org</code> <code>example.org/a</code> src/a.rs",
            ),
            ("@room, \\@ann:x a@b", "<code>@room</code>, <code>@ann:x</code> a@b"),
            ("[1]: https://example.org", "[1]: <code>https://example.org</code>"),
        ] {
            assert_eq!(render_markdown(markdown), format!("<p>{expected}</p>"));
        }
    }
}
