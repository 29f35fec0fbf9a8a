use threadbound_core::command::{CATALOG, parse};
use threadbound_core::text::{Format, escape_markdown, format_code_block, split, with_plain_fences};

const NO_SLASH: Format = Format { uses_bang_prefix: true, ..Format::with_max_len(2000) };

#[test]
fn every_command_parses_the_same_with_the_bang_prefix() {
    for spec in CATALOG {
        let original = format!("/{} --help", spec.path.join(" "));
        let rewritten = split(&format!("Type `{original}`."), NO_SLASH).concat();
        let typed = rewritten.split('`').nth(1).unwrap();
        assert!(typed.starts_with("!acp ") && parse(typed) == parse(&original), "{rewritten}");
    }
}

#[test]
fn paths_code_blocks_and_escaped_text_keep_their_slashes() {
    for text in [
        "`/new/folder`, `/review` or `a`/new b",
        &format_code_block("sh", "echo `/acp`"),
        &escape_markdown("run `/new`"),
    ] {
        assert_eq!(NO_SLASH.rewrite_command_prefix(text), text);
    }
    assert_eq!(Format::with_max_len(2000).rewrite_command_prefix("`/new`"), "`/new`");
}

#[test]
fn any_fence_becomes_three_backticks_which_its_code_cannot_end() {
    for (text, plain) in [
        ("a ~~b~~\n- ~~~sh\n  ls ~\n  ~~~~\nc", "a ~~b~~\n- ```sh\n  ls ~\n  ```\nc"),
        ("````md\n```\n````", "```md\n``\u{200b}`\n```"),
        ("```\n~~~\n```\n~~~ The end ~~~", "```\n~~~\n```\n~~~ The end ~~~"),
    ] {
        assert_eq!(with_plain_fences(text, 100), plain);
    }
    let full = "~~~\n```\n~~~";
    assert_eq!(with_plain_fences(full, full.len()), full);
}
