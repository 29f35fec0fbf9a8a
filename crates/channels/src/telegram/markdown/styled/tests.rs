use threadbound_core::text::{escape_markdown, format_code_block, format_inline_code, length};

use super::*;

const MAX_UNITS: usize = 4096;

/// The text, and each entity as `kind:what it covers`.
fn render(markdown: &str) -> (String, Vec<String>) {
    describe_styled(&StyledText::new(markdown, None, MAX_UNITS))
}

fn describe_styled(StyledText { text, entities }: &StyledText) -> (String, Vec<String>) {
    let units: Vec<_> = text.encode_utf16().collect();
    let describe = |entity: &Entity| {
        let covered = String::from_utf16(&units[entity.offset..entity.offset + entity.length]).unwrap();
        format!(
            "{}{}:{covered}",
            entity.kind,
            entity.language.as_ref().map(|name| format!(" {name}")).unwrap_or_default()
        )
    };
    (text.clone(), entities.iter().map(describe).collect())
}

#[track_caller]
fn assert_renders(markdown: &str, text: &str, entities: &[&str]) {
    assert_eq!(render(markdown), (text.to_owned(), entities.iter().map(|&entity| entity.to_owned()).collect()));
}

#[test]
fn markup_becomes_entities_counted_in_utf16() {
    assert_renders("🦀 **a *b*** ~~c~~ `d`", "🦀 a b c d", &["bold:a b", "italic:b", "strikethrough:c", "code:d"]);
    assert_renders("## Title\n> one\n> two\n\nend", "Title\none\ntwo\n\nend", &["bold:Title", "blockquote:one\ntwo"]);
    assert_renders("**a `b` c**", "a b c", &["bold:a ", "code:b", "bold: c"]);
}

#[test]
fn unsupported_markup_is_kept_verbatim() {
    for text in
        ["**open and `open", "<b>x</b> &amp; <!-- y", "7. a\n7. b\n   - c\n\n\n---", "__init__ 2*3*4 ~a~", "[a]: b"]
    {
        assert_renders(text, text, &[]);
    }
    assert_renders("<div>\n**bold**", "<div>\nbold", &["bold:bold"]);
}

#[test]
fn code_block_keeps_its_language_and_lines_in_any_context() {
    assert_renders("a\n```rust\n  x\n\ny\n```\nb", "a\n  x\n\ny\nb", &["pre rust:  x\n\ny"]);
    assert_renders("- a\n  ```\n  x\n    y\n  ```\n- b", "- a\nx\n  y\n- b", &["pre:x\n  y"]);
    assert_renders("```sh\n     x\n     y\n     ```\n**b**", "x\ny\nb", &["pre sh:x\ny", "bold:b"]);
    assert_renders("```\nstill <streaming>", "still <streaming>", &["pre:still <streaming>"]);
}

#[test]
fn escaped_text_round_trips() {
    let text = r"# *a* _b_ \* <c> [d](e) `f` ~~g~~ | h://i \\";
    assert_renders(&escape_markdown(text), text, &[]);
    assert_renders(&format_inline_code(text), text, &[&format!("code:{text}")]);
    assert_renders(&format_code_block("sh", text), text, &[&format!("pre sh:{text}")]);
}

#[test]
fn mentions_and_commands_become_code_and_links_show_their_url() {
    assert_renders("hi @name, /close", "hi @name, /close", &["code:@name", "code:/close"]);
    assert_renders("\\@one @\u{202e}two @**three**", "@one @two @three", &["code:@one", "code:@two", "code:@three"]);
    assert_renders("a@b.org /usr/bin and/or https://a.org/-/b", "a@b.org /usr/bin and/or https://a.org/-/b", &[]);
    assert_renders("https://a.org/@b/c", "https://a.org/@b/c", &["code:https://a.org/@b/c"]);
    assert_renders("[you](tg://user?id=7)", "you (tg://user?id=7)", &[]);
}

#[test]
fn excess_entities_drop_formatting_but_keep_mentions_escaped() {
    assert_eq!(render(&format!("{}`a` @name", "**b** ".repeat(100))).1, ["code:a", "code:@name"]);
    assert_eq!(render(&format!("{}@name", "`a` ".repeat(100))).1, ["code:@name"]);
    let names = ["@name"; 100].join(" ");
    assert_renders(&names, &names, &[&format!("pre:{names}")]);
}

#[test]
fn notified_user_is_mentioned_first() {
    let user = User { id: 7, is_bot: false, first_name: "Zoë 🦀".into() };
    let (text, entities) = describe_styled(&StyledText::new("**Done**", Some(user), MAX_UNITS));
    assert_eq!(
        (text.as_str(), entities),
        ("Zoë 🦀 Done", vec!["text_mention:Zoë 🦀".to_owned(), "bold:Done".to_owned()])
    );
}

#[test]
fn a_caption_that_is_too_long_keeps_its_start_and_its_end() {
    let StyledText { text, .. } =
        StyledText::new(&format!("Run?\n{}\nApproved", format_code_block("", &"🦀".repeat(2000))), None, 1024);
    assert!(
        text.starts_with("Run?\n🦀")
            && text.contains(TRUNCATION_MARKER)
            && text.ends_with("🦀\nApproved")
            && length(&text) <= 1024
    );
}

#[test]
fn output_is_never_blank_or_longer_than_the_input() {
    let pieces = [
        "*", "**", "_", "~~", "`", "```", "\n", "\n\n", " ", "    ", "\t", "> ", "- ", "# ", "[", "](", ")", "\\", "<",
        "@ab", "/c", "é", "🦀", "\r", "&lt;",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..5000 {
        let markdown: String = (0..random.usize(1..20)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let (text, _) = render(&markdown);
        assert!(!text.trim().is_empty() && length(&text) <= length(&markdown), "{markdown:?} gave {text:?}");
    }
}
