//! Matching and excerpts.

use super::{DocumentText, SearchQuery};
use crate::event::Event;

fn create_document(partial_word: &str, chunks: &[&str]) -> DocumentText {
    let mut document = DocumentText::new(partial_word.into());
    chunks.iter().for_each(|chunk| document.add_event(&Event::Text { text: (*chunk).into() }));
    document
}

fn is_match(document: &DocumentText, query: &str) -> bool {
    let terms = document.collect_terms();
    SearchQuery::parse(query).unwrap().words.iter().all(|word| terms.contains(&word.term))
}

#[test]
fn matching_ignores_case_diacritics_punctuation_and_plurals() {
    let document = create_document("", &["Two migrations in src/Cafe\u{301}_menu.rs: ログイン画面を修正した, ΟΔΟΣ"]);
    for query in ["MIGRATION", "“café menu”", "cafe_menu.rs", "画面", "ログイン", "οδός", "two* -(in) src:"]
    {
        assert!(is_match(&document, query), "{query}");
    }
    for query in ["migrat", "two OR three", "面画"] {
        assert!(!is_match(&document, query), "{query}");
    }
}

#[test]
fn a_word_is_found_across_chunks_and_across_documents() {
    let first = create_document("", &["a dead", "lock and a time"]);
    let second = create_document(first.get_partial_word(), &["out."]);
    assert!(is_match(&first, "deadlock") && is_match(&second, "timeout"));
    assert_eq!(second.get_partial_word(), "");
}

#[test]
fn a_query_needs_one_to_sixty_four_words() {
    let many_words: Vec<_> = (0..65).map(|number| number.to_string()).collect();
    for text in ["", "*\"'%", &many_words.join(" ")] {
        assert!(SearchQuery::parse(text).is_err(), "{text}");
    }
}

#[test]
fn an_excerpt_surrounds_the_match_in_the_line_with_the_most_words() {
    let text = format!("A login.\n{}the Login timeout {}", "before ".repeat(30), "after ".repeat(60));
    let query = SearchQuery::parse("timeout login").unwrap();
    let excerpt = query.find_excerpt(&query.words[0], &create_document("", &[&text])).unwrap();
    assert!(
        excerpt.starts_with("…before") && excerpt.contains("the Login timeout") && excerpt.ends_with('…'),
        "{excerpt}"
    );
}
