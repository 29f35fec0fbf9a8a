//! Every error and notice, extracted from the string literals of the source, so that the catalog is complete. Log
//! lines, panic messages and SQL are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::buffer::{Cursor, TokenBuffer};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Lit, Meta, Token};
use threadbound_core::error::Code;

use super::snapshot::assert_snapshot;

const IGNORED_MACROS: [&str; 11] =
    ["assert", "assert_eq", "debug", "debug_assert", "error", "info", "panic", "trace", "unreachable", "warn", "cfg"];
const SQL_KEYWORDS: &str = "SELECT INSERT UPDATE DELETE CREATE ALTER PRAGMA WHERE FROM AND OR IS IN ORDER SET LIMIT SHOW DECLARE CLOSE RELEASE SAVEPOINT";
/// A long text with none of these is a list of names or a program, not prose.
const COMMON_WORDS: [&str; 14] =
    ["a", "this", "the", "The", "is", "was", "has", "to", "not", "of", "and", "or", "in", "with"];
const MIN_LIST_TOKENS: usize = 12;

/// The error code that a function or closure named `*_error` uses, by name. `None` if it uses several.
type HelperCodes = BTreeMap<String, Option<&'static str>>;

#[derive(Default)]
struct Extractor {
    helper_codes: HelperCodes,
    /// The prose literals, in source order. The other fields hold indexes into it.
    literals: Vec<String>,
    /// The literals that the expressions being visited contain, or refer to through a variable.
    referenced: Vec<usize>,
    variables: BTreeMap<String, Vec<usize>>,
    /// Each error or diagnostic: its label, and its cause and fix.
    labelled: Vec<(String, Vec<usize>)>,
}

fn get_last_segment(path: &syn::Path) -> String {
    path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

/// Returns the last two segments of a path, such as `("Code", "TurnFailed")`.
fn split_path(expression: &Expr) -> Option<(String, String)> {
    let Expr::Path(expression) = expression else { return None };
    let parent = expression.path.segments.iter().rev().nth(1).map(|segment| segment.ident.to_string());
    Some((parent.unwrap_or_default(), get_last_segment(&expression.path)))
}

fn parse_code(expression: &Expr) -> Option<&'static str> {
    let (_, variant) = split_path(expression).filter(|(parent, _)| parent == "Code")?;
    Code::ALL.iter().find(|code| format!("{code:?}") == variant).map(|code| code.as_str())
}

fn is_prose(text: &str) -> bool {
    let is_word = |token: &&str| {
        let word = token.trim_matches(|character: char| ".,:;!?()*".contains(character));
        !word.is_empty() && word.chars().all(|character| character.is_alphabetic() || character == '\'')
    };
    let is_sentence = text.ends_with('.') && text.contains(char::is_uppercase);
    let word_count = text.split_whitespace().filter(is_word).count();
    let is_sql = text.split_whitespace().any(|word| SQL_KEYWORDS.split(' ').any(|keyword| keyword == word));
    let is_list = text.split_whitespace().count() >= MIN_LIST_TOKENS
        && !is_sentence
        && !text.contains('`')
        && !text.split_whitespace().any(|word| COMMON_WORDS.contains(&word));
    !is_sql
        && !is_list
        && text.contains(char::is_lowercase)
        && word_count > 0
        && (text.trim().contains(' ') || is_sentence)
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| matches!(&attribute.meta, Meta::List(list) if list.tokens.to_string() == "test"))
}

impl Extractor {
    /// Returns the literals that `visit` comes across.
    fn capture(&mut self, visit: impl FnOnce(&mut Self)) -> Vec<usize> {
        let start = self.referenced.len();
        visit(self);
        self.referenced.split_off(start)
    }

    /// Records the code of `name`, if it is a helper that builds an error.
    fn visit_definition(&mut self, name: String, visit: impl FnOnce(&mut Self)) -> Vec<usize> {
        let start = self.labelled.len();
        let indexes = self.capture(visit);
        let is_used = |code: &&str| self.labelled[start..].iter().any(|(label, _)| label == code);
        let codes: Vec<_> = Code::ALL.iter().map(|code| code.as_str()).filter(is_used).collect();
        if name.ends_with("error") && name != "error" && !codes.is_empty() {
            self.helper_codes.insert(name, (codes.len() == 1).then(|| codes[0]));
        }
        indexes
    }

    fn visit_call(&mut self, (parent, name): (String, String), arguments: &Punctuated<Expr, Token![,]>) {
        let indexes = self.capture(|extractor| arguments.iter().for_each(|argument| extractor.visit_expr(argument)));
        let code = arguments.first().and_then(parse_code).or_else(|| *self.helper_codes.get(&name)?);
        match code.map(str::to_owned).or_else(|| (parent == "Diagnostic").then(|| format!("doctor {name}"))) {
            Some(label) => self.labelled.push((label, indexes)),
            None => self.referenced.extend(indexes),
        }
    }

    /// For macro input that is not a list of expressions.
    fn visit_tokens(&mut self, mut cursor: Cursor) {
        while let Some((_, next)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                let is_doc_comment = inside.ident().is_some_and(|(name, _)| name == "doc");
                if !is_doc_comment {
                    self.visit_tokens(inside);
                }
            } else if let Some((literal, _)) = cursor.literal() {
                self.visit_lit(&Lit::new(literal));
            }
            cursor = next;
        }
    }

    /// One line for each error, diagnostic and remaining literal, in source order.
    fn format_lines(&self) -> Vec<String> {
        let labelled_indexes: BTreeSet<_> = self.labelled.iter().flat_map(|(_, indexes)| indexes).collect();
        let unlabelled = (0..self.literals.len()).filter(|index| !labelled_indexes.contains(index));
        let mut lines: Vec<_> = unlabelled.map(|index| (index, self.literals[index].clone())).collect();
        for (label, indexes) in &self.labelled {
            let mut seen = BTreeSet::new();
            let texts: Vec<_> =
                indexes.iter().filter(|index| seen.insert(**index)).map(|&index| &*self.literals[index]).collect();
            lines.extend(indexes.iter().max().map(|&index| (index, format!("[{label}] {}", texts.join(" | ")))));
        }
        lines.sort();
        let mut seen = BTreeSet::new();
        lines.into_iter().filter(|(_, line)| seen.insert(line.clone())).map(|(_, line)| format!("- {line}\n")).collect()
    }
}

impl Visit<'_> for Extractor {
    fn visit_lit_str(&mut self, literal: &syn::LitStr) {
        if is_prose(&literal.value()) {
            self.referenced.push(self.literals.len());
            self.literals.push(literal.value().trim().replace('\n', "\\n"));
        }
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if let Meta::List(list) = &attribute.meta
            && list.path.is_ident("error")
        {
            self.visit_tokens(TokenBuffer::new2(list.tokens.clone()).begin());
        }
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        if IGNORED_MACROS.contains(&&*get_last_segment(&invocation.path)) {
            return;
        }
        match invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            Ok(arguments) => arguments.iter().for_each(|argument| self.visit_expr(argument)),
            Err(_) => self.visit_tokens(TokenBuffer::new2(invocation.tokens.clone()).begin()),
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if !is_test_only(&module.attrs) {
            visit::visit_item_mod(self, module);
        }
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.visit_definition(function.sig.ident.to_string(), |extractor| visit::visit_item_fn(extractor, function));
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.visit_definition(function.sig.ident.to_string(), |extractor| {
            visit::visit_impl_item_fn(extractor, function)
        });
    }

    fn visit_item_const(&mut self, constant: &syn::ItemConst) {
        let indexes = self.capture(|extractor| extractor.visit_expr(&constant.expr));
        self.variables.insert(constant.ident.to_string(), indexes);
    }

    fn visit_local(&mut self, local: &syn::Local) {
        let syn::Pat::Ident(pattern) = &local.pat else { return visit::visit_local(self, local) };
        let Some(initializer) = &local.init else { return };
        let name = pattern.ident.to_string();
        let indexes = self.visit_definition(name.clone(), |extractor| extractor.visit_local_init(initializer));
        self.variables.insert(name, indexes);
    }

    /// A parameter or a pattern shadows a variable.
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.remove(&pattern.ident.to_string());
    }

    fn visit_expr_path(&mut self, expression: &syn::ExprPath) {
        let indexes = expression.path.get_ident().and_then(|name| self.variables.get(&name.to_string()));
        self.referenced.extend(indexes.into_iter().flatten());
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        self.visit_call(split_path(&call.func).unwrap_or_default(), &call.args);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.visit_expr(&call.receiver);
        if call.method != "expect" {
            self.visit_call((String::new(), call.method.to_string()), &call.args);
        }
    }
}

/// The Rust files under `directory` that are not tests, sorted.
fn list_source_files(directory: &Path) -> Vec<PathBuf> {
    let paths: BTreeSet<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    let is_test = |path: &PathBuf| {
        let stem = path.file_stem().unwrap().to_string_lossy();
        stem.ends_with("tests") || stem.ends_with("_test")
    };
    let files = paths.into_iter().filter(|path| !is_test(path));
    let files = files.flat_map(|path| if path.is_dir() { list_source_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn extract_texts(file: &syn::File, helper_codes: HelperCodes) -> Extractor {
    let mut extractor = Extractor { helper_codes, ..Extractor::default() };
    extractor.visit_file(file);
    extractor
}

fn format_crate_texts(source_directory: &Path) -> String {
    let paths = list_source_files(source_directory);
    let files: Vec<_> = paths.iter().map(|path| syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap()).collect();
    // A helper may be defined after its callers, or in another file.
    let file_helpers: Vec<_> = files.iter().map(|file| extract_texts(file, HelperCodes::new()).helper_codes).collect();
    let mut crate_helpers = HelperCodes::new();
    for (name, &code) in file_helpers.iter().flatten() {
        crate_helpers.entry(name.clone()).and_modify(|known| *known = known.filter(|_| *known == code)).or_insert(code);
    }
    let mut text = String::new();
    for ((path, file), helpers) in paths.iter().zip(&files).zip(file_helpers) {
        let lines = extract_texts(file, crate_helpers.clone().into_iter().chain(helpers).collect()).format_lines();
        if !lines.is_empty() {
            text += &format!("## {}\n{}\n", path.strip_prefix(source_directory).unwrap().display(), lines.concat());
        }
    }
    text
}

#[test]
fn errors_and_notices_of_every_crate() {
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap() {
        let directory = entry.unwrap().path();
        let name = directory.file_name().unwrap().to_string_lossy();
        if name != "testkit" && directory.is_dir() {
            assert_snapshot(&format!("texts-{name}"), &format_crate_texts(&directory.join("src")));
        }
    }
}

#[test]
fn an_error_is_extracted_with_its_code_through_variables_and_helpers() {
    let source = r#"
        fn limit_error(cause: &str) -> UserError { UserError::new(Code::LimitReached, cause, "Wait a while.") }
        fn check() {
            let cause = format!("Session {key} is busy.");
            warn!("a log line");
            UserError::new(Code::SessionBusy, cause, "Try again.");
            limit_error("Too many files.");
            post(query("SELECT key FROM sessions").expect("a panic message"), "A notice.");
        }"#;
    let expected = [
        "- [ACP_LIMIT_REACHED] Wait a while.\n",
        "- [ACP_SESSION_BUSY] Session {key} is busy. | Try again.\n",
        "- [ACP_LIMIT_REACHED] Too many files.\n",
        "- A notice.\n",
    ];
    assert_eq!(extract_texts(&syn::parse_file(source).unwrap(), HelperCodes::new()).format_lines(), expected);
}
