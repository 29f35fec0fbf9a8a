//! Grants the programs on PATH, and those that the config names, with the files that they load.

use std::path::{Path, PathBuf};

use super::builder::PolicyBuilder;
use super::file_system::Entry;
use super::policy::Access;

/// A program under one of these directories needs all of it. None of them holds credentials.
const INSTALL_ROOTS: &str = ".asdf .bun .deno .fnm .ghcup .goenv .jenv .juliaup .nix-profile .nodenv .nvm .opam .phpenv \
    .pixi .pyenv .rbenv .rustup .rvm .rye .sdkman .swiftly .volta .yarn flutter .local/share/claude \
    .local/share/cursor-agent .local/share/fnm .local/share/gem .local/share/mise .local/share/pipx .local/share/pnpm \
    .local/share/uv/python .local/share/uv/tools .local/pipx Library/pnpm";

/// If a PATH entry ends with the first path, its programs also need the others, which are templates.
const COMPANION_PATHS: [(&str, &[&str]); 7] = [
    ("cargo/bin", &["$RUSTUP_HOME|~/.rustup"]),
    (".cargo/bin", &["$RUSTUP_HOME|~/.rustup"]),
    (".asdf/shims", &["~/.tool-versions", "~/.asdfrc"]),
    ("mise/shims", &["$XDG_CONFIG_HOME/mise|~/.config/mise", "~/.tool-versions"]),
    (".pyenv/shims", &["~/.python-version"]),
    (".rbenv/shims", &["~/.ruby-version"]),
    (".local/bin", &["~/.local/lib"]),
];

/// Variables that name an installation or a file that programs load.
const PATH_VARIABLES: &str = "$JAVA_HOME $GOROOT $DOTNET_ROOT $RUSTUP_HOME $VIRTUAL_ENV $CONDA_PREFIX $SSL_CERT_FILE \
    $SSL_CERT_DIR $NODE_EXTRA_CA_CERTS $GOOGLE_APPLICATION_CREDENTIALS";

/// The parent of `bin` is an installation if it has one of these. Otherwise it may be a project.
const PREFIX_MARKERS: [&str; 5] = ["pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/modules", "pkg/tool"];
const PREFIX_DIRECTORIES: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];
const MAX_SHEBANG_BYTES: usize = 256;
/// How far above a script its `package.json` may be.
const MAX_PACKAGE_DEPTH: usize = 3;

pub(super) fn grant_toolchains(builder: &mut PolicyBuilder) {
    let host = builder.host;
    for directory in host.env.get("PATH").into_iter().flat_map(|search_path| search_path.split(':')).map(Path::new) {
        let companions = COMPANION_PATHS.iter().filter(|(suffix, _)| directory.ends_with(suffix));
        for path in companions.flat_map(|(_, templates)| *templates).filter_map(|template| host.expand_path(template)) {
            builder.grant_inferred(&path);
        }
        let Some(directory) = builder.grant_inferred(directory) else { continue };
        // The system's own directories are large, and their symlinks stay inside the system.
        if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| directory == Path::new(system)) {
            continue;
        }
        grant_installation(builder, &directory);
        for (name, entry) in host.file_system.list_directory(&directory) {
            // A bare name stays in this directory.
            if matches!(entry, Entry::Link(target) if target.components().count() > 1) {
                grant_file(builder, &directory.join(name));
            }
        }
    }
    for path in PATH_VARIABLES.split_whitespace().filter_map(|template| host.expand_path(template)) {
        builder.grant_inferred(&path);
    }
}

/// Also grants its interpreter and its package. A directory is not granted, since an argument may name any.
pub(super) fn grant_program(builder: &mut PolicyBuilder, program: &Path) {
    // The program itself may be an untrusted symlink within its installation, as in `node_modules/.bin`.
    if let Some(directory) = program.parent().and_then(|directory| builder.resolve(directory)) {
        grant_installation(builder, &directory.path);
    }
    let Some(file) = grant_file(builder, program) else { return };
    grant_node_package(builder, &file);
    let header = builder.host.file_system.read_text(&file, MAX_SHEBANG_BYTES).unwrap_or_default();
    let is_trusted = !builder.untrusted_directories.iter().any(|directory| file.starts_with(directory));
    if let Some(interpreter) = header.strip_prefix("#!").and_then(|line| line.split_whitespace().next())
        && is_trusted
    {
        Path::new(interpreter).parent().inspect(|directory| grant_installation(builder, directory));
        grant_file(builder, Path::new(interpreter));
    }
}

fn grant_file(builder: &mut PolicyBuilder, path: &Path) -> Option<PathBuf> {
    builder.resolve(path).filter(|resolved| resolved.entry == Some(Entry::File))?;
    let file = builder.grant_inferred(path)?;
    grant_installation(builder, file.parent()?);
    Some(file)
}

/// Grants the installation that contains `directory`, which holds a program.
fn grant_installation(builder: &mut PolicyBuilder, directory: &Path) {
    let is_root = |ancestor: &&Path| {
        ancestor.ends_with("node_modules") || INSTALL_ROOTS.split_whitespace().any(|root| ancestor.ends_with(root))
    };
    if let Some(root) = directory.ancestors().filter(is_root).last() {
        builder.grant_inferred(root);
    }
    let Some(prefix) = directory.parent().filter(|_| directory.ends_with("bin") || directory.ends_with("sbin")) else {
        return;
    };
    // `~/.local/share` and the like hold the data of unrelated programs.
    if builder.policy.get_access(prefix) >= Access::Read || builder.contains_home(prefix) || prefix.ends_with(".local")
    {
        return;
    }
    if PREFIX_MARKERS.iter().any(|marker| builder.exists(&prefix.join(marker))) {
        builder.grant_inferred(prefix);
    } else {
        PREFIX_DIRECTORIES.iter().for_each(|name| drop(builder.grant_inferred(&prefix.join(name))));
    }
}

/// Grants a script's modules, but not the rest of its project, such as `.env`.
fn grant_node_package(builder: &mut PolicyBuilder, script: &Path) {
    if script.extension().is_none_or(|extension| !["js", "mjs", "cjs", "ts"].iter().any(|known| extension == *known)) {
        return;
    }
    let find_package = |child: &Path| {
        let package = child.parent().filter(|package| builder.exists(&package.join("package.json")))?;
        Some([child.to_owned(), package.join("package.json"), package.join("node_modules")])
    };
    let paths = script.ancestors().take(MAX_PACKAGE_DEPTH).find_map(find_package);
    paths.into_iter().flatten().for_each(|path| drop(builder.grant_inferred(&path)));
}
