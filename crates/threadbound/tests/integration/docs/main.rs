//! Checks the documentation against the binary. Run with `.ci/real docs`, which provides a private loopback interface
//! to bind ports on.

mod shell_examples;
mod static_checks;

use std::fs;
use std::path::{Path, PathBuf};

const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");

fn repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    fn load(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn load_all() -> Vec<Self> {
        let files = [repository_root(), repository_root().join("docs")]
            .into_iter()
            .flat_map(|directory| fs::read_dir(directory).unwrap());
        let paths = files.map(|entry| entry.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).map(Self::load).collect()
    }

    fn code_blocks(&self, language: &str) -> Vec<&str> {
        let fenced = self.text.split("```").skip(1).step_by(2);
        fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
    }

    fn prose(&self) -> String {
        self.text.split("```").step_by(2).collect()
    }
}
