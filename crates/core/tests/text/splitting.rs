//! Where an answer is split, and how a code block that spans the split is rendered.

use threadbound_core::chat::conversation::Format;
use threadbound_core::text::{Splitter, length, split};

const SMALL: Format = Format::with_max_len(100);
const DISCORD: Format = Format::with_max_len(2000);

#[test]
fn an_answer_that_just_fits_is_one_message() {
    for text in ["x".repeat(100), "😀".repeat(50), format!("```\n{}\n```", "x".repeat(92))] {
        assert_eq!(split(&text, SMALL), [text]);
    }
}

#[test]
fn a_split_prefers_a_paragraph_then_a_line_then_a_word() {
    let (a, b, c) = ("a".repeat(55), "b".repeat(20), "c".repeat(30));
    for (first, second) in [("\n\n", "\n"), ("\n", " ")] {
        let messages = [format!("{a}{first}"), format!("{b}{second}{c}")];
        assert_eq!(split(&messages.concat(), SMALL), messages);
    }
    assert_eq!(split(&format!("{a} {b} {c}"), SMALL), [format!("{a} {b} "), c]);
}

#[test]
fn a_nested_item_stays_with_its_parent() {
    let item = |name: &str| format!("- {}\n  - {}\n", name.repeat(20), name.repeat(30));
    assert_eq!(split(&(item("a") + &item("b")), SMALL), [item("a"), item("b")]);
}

#[test]
fn graphemes_stay_whole_unless_one_is_longer_than_a_message() {
    let family = "👨‍👩‍👧";
    assert_eq!(split(&family.repeat(13), SMALL), [family.repeat(12), family.to_owned()]);
    let oversized = format!("e{}", "\u{301}".repeat(250));
    let messages = split(&oversized, SMALL);
    assert_eq!((messages.len(), messages.concat()), (3, oversized));
}

#[test]
fn a_long_code_block_in_a_list_is_code_in_every_part() {
    let code: String = (0..250).map(|n| format!("    let x{n} = {n};\n")).collect();
    let messages = split(&format!("1. Run:\n    ```rust\n{code}    ```\n2. Done"), DISCORD);
    assert_eq!(messages.len(), 3);
    let first = messages[0].strip_prefix("1. Run:\n    ```rust\n").unwrap().strip_suffix("    ```").unwrap();
    let second = messages[1].strip_prefix("```rust\n").unwrap().strip_suffix("```").unwrap();
    let third = messages[2].strip_prefix("```rust\n").unwrap().strip_suffix("```\n2. Done").unwrap();
    assert_eq!([first, second, third].concat(), code);
}

#[test]
fn a_block_is_closed_and_reopened_with_its_own_fence() {
    for (opening, closing, inner) in [("~~~sh", "~~~", "```"), ("````md", "````", "```"), ("```", "```", "~~~")] {
        let half = format!("{opening}\n{inner}\n{}\n", "x".repeat(60));
        let text = format!("{half}{}\n{closing}", "y".repeat(60));
        let second = format!("{opening}\n{}\n{closing}", "y".repeat(60));
        assert_eq!(split(&text, SMALL), [half + closing, second]);
    }
}

#[test]
fn a_fence_may_follow_a_bullet_or_end_in_crlf_but_is_not_inline_code() {
    assert_eq!(split("- ```sh\n  ls", SMALL), ["- ```sh\n  ls\n  ```"]);
    for whole in ["```sh\r\nls\r\n```\r\nDone", "```ls``` lists\nfiles", "~~~ The end ~~~"] {
        assert_eq!(split(whole, SMALL), [whole]);
    }
}

#[test]
fn the_preview_is_always_a_complete_message() {
    let mut splitter = Splitter::new(SMALL);
    let closed = Some("```rust\nlet x\n```");
    for (chunk, tail) in [(" \n", None), ("```ru", None), ("st\n", None), ("let x", closed), ("\n``", closed)] {
        assert!(splitter.push(chunk).is_empty());
        assert_eq!(splitter.preview().as_deref().map(str::trim), tail, "after {chunk:?}");
    }
}

#[test]
fn finalize_reopens_only_an_open_code_block() {
    let mut splitter = Splitter::new(SMALL);
    let steps = [
        ("Look:", Some("Look:")),
        ("```py\na = 1\n", Some("```py\na = 1\n```")),
        ("b = 2\n", Some("```py\nb = 2\n```")),
        ("```", None),
        ("Done.", Some("Done.")),
        ("", None),
    ];
    for (chunk, message) in steps {
        splitter.push(chunk);
        assert_eq!(splitter.finalize().as_deref(), message);
    }
}

#[test]
fn nothing_blank_is_ever_sent() {
    assert_eq!(split(&format!("{}```\n{}```\n", " \n".repeat(300), "\n".repeat(300)), SMALL), [""; 0]);
}

#[test]
fn serialized_state_size_is_bounded() {
    for piece in ["word ", "\n", "```\n", "|a|b|\n|-|-|\n"] {
        let mut splitter = Splitter::new(SMALL);
        assert!(splitter.push(&piece.repeat(5000)).iter().all(|message| length(message) <= 100));
        assert!(serde_json::to_string(&splitter).unwrap().len() < 1000);
    }
}
