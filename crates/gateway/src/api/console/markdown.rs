//! Markdown as HTML that is safe to show. Raw HTML and images become text, and what the renderer writes is then
//! sanitised, so that neither step is trusted alone.

use std::collections::{HashMap, HashSet};

use ammonia::UrlRelative;
use axum::Json;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};
use threadbound_core::text::printable;

use crate::api::extract::Body;

/// Elements nested deeper than this keep their text but lose their markup.
const MAX_NESTING_DEPTH: usize = 32;
const ALLOWED_TAGS: &str =
    "a blockquote br code del em h1 h2 h3 h4 h5 h6 hr li ol p pre strong table tbody td th thead tr ul";

#[derive(Serialize, Deserialize)]
pub(crate) struct TextBatch {
    texts: Vec<String>,
}

pub(crate) async fn render_markdown(Body(TextBatch { texts }): Body<TextBatch>) -> Json<TextBatch> {
    let rendering = tokio::task::spawn_blocking(move || texts.iter().map(|text| render(text)).collect());
    Json(TextBatch { texts: rendering.await.expect("rendering does not panic") })
}

fn render(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut depth = 0;
    let is_within_depth_limit = |event: &Event| {
        depth += usize::from(matches!(event, Event::Start(_)));
        let is_within_limit = depth <= MAX_NESTING_DEPTH || !matches!(event, Event::Start(_) | Event::End(_));
        depth -= usize::from(matches!(event, Event::End(_)));
        is_within_limit
    };
    let mut html = String::new();
    pulldown_cmark::html::push_html(
        &mut html,
        Parser::new_ext(markdown, options).filter(is_within_depth_limit).map(escape_event),
    );
    build_sanitizer().clean(&html).to_string()
}

fn escape_event(event: Event) -> Event {
    match event {
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
            Event::Text(printable(&text).into_owned().into())
        }
        Event::Code(text) => Event::Code(printable(&text).into_owned().into()),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image { dest_url, .. }) => Event::Text(format!("[image {}: ", printable(&dest_url)).into()),
        Event::End(TagEnd::Image) => Event::Text("]".into()),
        Event::TaskListMarker(done) => Event::Text(if done { "☑ " } else { "☐ " }.into()),
        // As in chat, every newline in the source is a line break.
        Event::SoftBreak => Event::HardBreak,
        other => other,
    }
}

fn build_sanitizer() -> ammonia::Builder<'static> {
    let mut sanitizer = ammonia::Builder::empty();
    sanitizer
        .tags(ALLOWED_TAGS.split(' ').collect())
        .generic_attributes(HashSet::new())
        .tag_attributes(HashMap::from([("a", HashSet::from(["href"])), ("ol", HashSet::from(["start"]))]))
        .add_allowed_classes("code", ["language-diff"])
        .url_schemes(HashSet::from(["http", "https", "mailto"]))
        .url_relative(UrlRelative::Deny)
        .set_tag_attribute_value("a", "target", "_blank");
    sanitizer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_and_images_become_text() {
        assert_eq!(render("a <b onclick=x>c</b>"), "<p>a &lt;b onclick=x&gt;c&lt;/b&gt;</p>\n");
        assert!(render("<script>x()</script>").contains("&lt;script&gt;x()&lt;/script&gt;"));
        assert_eq!(render("![cat](https://a.test/c.png)"), "<p>[image https://a.test/c.png: cat]</p>\n");
    }

    #[test]
    fn only_http_and_mailto_links_keep_their_href() {
        for address in ["https://a.test/", "HTTP://a.test", "mailto:a@a.test"] {
            assert!(render(&format!("[x]({address})")).contains(&format!("href=\"{address}\"")));
        }
        for address in ["javascript:x", "JaVa&#83;cript:x", "data:text/html,x", "/v1/gateway", "//a.test", "#/inbox"] {
            assert!(!render(&format!("[x]({address})")).contains("href"), "{address}");
        }
    }

    #[test]
    fn invisible_characters_are_escaped_and_emoji_are_kept() {
        let html = render("a\u{202e}b &#x200b; `c\u{e0041}` 👩\u{200d}💻");
        assert_eq!(html, "<p>a&lt;U+202E&gt;b &lt;U+200B&gt; <code>c&lt;U+E0041&gt;</code> 👩\u{200d}💻</p>\n");
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let html = render(&format!("{} the end", ">".repeat(10_000)));
        assert_eq!(html.matches("<blockquote>").count(), MAX_NESTING_DEPTH);
        assert!(html.contains("the end"));
    }
}
