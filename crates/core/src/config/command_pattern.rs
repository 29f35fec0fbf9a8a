//! The entries of `allowCommands`. A command matches only if it is one simple command of literal words, so that the shell
//! runs exactly the words that were compared.

use serde::{Deserialize, Serialize};

const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct CommandPattern {
    source: String,
    words: Vec<String>,
    /// It ends in `*`, which stands for any number of further arguments.
    allows_more_arguments: bool,
}

impl CommandPattern {
    pub fn as_str(&self) -> &str {
        &self.source
    }

    pub fn matches(&self, command_line: &str) -> bool {
        let Some(words) = parse_simple_command(command_line) else { return false };
        let is_match =
            |words: &[String]| words == self.words || (self.allows_more_arguments && words.starts_with(&self.words));
        is_match(&words)
            || find_shell_script(&words).and_then(parse_simple_command).is_some_and(|words| is_match(&words))
    }
}

impl TryFrom<String> for CommandPattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let prefix = source.trim_end().strip_suffix(" *");
        let Some(words) = parse_simple_command(prefix.unwrap_or(&source)) else {
            return Err(format!(
                "invalid command {source:?}: expected one program with literal arguments and an optional last word `*`, \
                 such as \"cargo test *\". Put operators, redirections and variables in a script, and list that script"
            ));
        };
        Ok(Self { allows_more_arguments: prefix.is_some(), words, source })
    }
}

impl From<CommandPattern> for String {
    fn from(pattern: CommandPattern) -> Self {
        pattern.source
    }
}

/// The script of `bash -lc SCRIPT`, which is how some agents report every command.
fn find_shell_script(words: &[String]) -> Option<&str> {
    let [program, flag, script] = words else { return None };
    let name = program.strip_prefix("/usr/bin/").or(program.strip_prefix("/bin/")).unwrap_or(program);
    (SHELLS.contains(&name) && matches!(flag.as_str(), "-c" | "-lc")).then_some(script.as_str())
}

/// Returns `None` if a shell could treat any part of `line` as more than literal text: an operator, a redirection, an
/// expansion, a glob, an escape, a comment or an assignment.
fn parse_simple_command(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut open_quote) = (Vec::new(), None::<String>, None);
    for character in line.trim_matches([' ', '\t', '\n']).chars() {
        match (open_quote, character) {
            (None, ' ' | '\t') => words.extend(word.take()),
            _ if character.is_control() => return None,
            (None, '\'' | '"') => {
                open_quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(quote), _) if character == quote => open_quote = None,
            (Some('"'), '$' | '`' | '\\' | '!') => return None,
            // In the first word it makes an assignment, and zsh expands `=name` to a path.
            (None, '=') if words.is_empty() || word.is_none() => return None,
            (None, _) if !character.is_alphanumeric() && !"-_./=:,@%+".contains(character) => return None,
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    (open_quote.is_none() && !words.is_empty()).then_some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_allowed(line: &str) -> bool {
        let patterns = ["npm test", "cargo test *"].map(|source| CommandPattern::try_from(source.to_owned()).unwrap());
        patterns.iter().any(|pattern| pattern.matches(line))
    }

    #[test]
    fn the_same_words_match_however_they_are_spaced_or_quoted() {
        let lines = [
            "npm test",
            "  npm\t test\n",
            "'npm' \"te\"st",
            "cargo test",
            "cargo test -p core --features=a,b -- 'a; $b' \"x | y\" ''",
            "/bin/bash -lc 'npm test'",
            "zsh -c \"cargo test --all\"",
        ];
        for line in lines {
            assert!(is_allowed(line), "{line:?}");
        }
    }

    #[test]
    fn other_words_do_not_match() {
        let lines = [
            "",
            "npm",
            "npm test --watch",
            "npm testing",
            "npm test ''",
            "'npm test'",
            "NPM test",
            "./npm test",
            "cargo tests",
            "sudo npm test",
            "env npm test",
            "CI=1 npm test",
            "./bash -c 'npm test'",
            "bash -c 'npm test' extra",
            "bash -c 'npm test; id'",
        ];
        for line in lines {
            assert!(!is_allowed(line), "{line:?}");
        }
    }

    #[test]
    fn no_shell_syntax_matches_a_wildcard() {
        let suffixes = [
            "; id",
            " && id",
            " || id",
            " | id",
            " & id",
            " &",
            "\nid",
            "\rid",
            " $(id)",
            " `id`",
            " \"$(id)\"",
            " \"`id`\"",
            " $HOME",
            " ${a}",
            " $'a'",
            " > out",
            " 2>&1",
            " < in",
            " <(id)",
            " <<< a",
            " *",
            " a?",
            " [a]",
            " {a,b}",
            " ~",
            " # a",
            " \\\n a",
            " \"a\\\"; id; \"",
            " 'a",
            " \"a",
            " (a)",
            " !!",
            " =id",
            "\u{a0}a",
            " '\0'",
        ];
        for suffix in suffixes {
            assert!(!is_allowed(&format!("cargo test{suffix}")), "{suffix:?}");
        }
    }

    #[test]
    fn a_pattern_that_could_never_match_is_rejected() {
        for source in ["", "*", " *", "npm run test:*", "git * status", "make && make test", "CI=1 npm test", "a 'b *"]
        {
            let error = CommandPattern::try_from(source.to_owned()).unwrap_err();
            assert!(error.contains(&format!("{source:?}")), "{error}");
        }
    }
}
