//! Forges for tests: a GitHub simulator and a real Gitea behind one set of controls, and the conformance suite that
//! both must pass.
//!
//! ```no_run
//! use threadbound_testkit::forge::{Checkout, GitHubSimulator, TestForge, WRITER};
//! use threadbound_testkit::harness::DiscordHarness;
//!
//! # let harness = DiscordHarness::new("");
//! let forge = GitHubSimulator::start();
//! let repository = forge.create_repository("shop", false);
//! let checkout = Checkout::create(&forge, &repository, &harness.workspace().join("shop"));
//! harness.configure("acp.forges.github", forge.write_config(harness.directory()));
//! forge.add_comment(&repository, 1, WRITER, "Rename it.");
//! ```

mod checkout;
mod conformance;
mod controls;
mod gitea;
mod github;
mod project;

pub use self::checkout::Checkout;
pub use self::conformance::run_conformance;
pub use self::controls::{BOT, OWNER, READER, Review, STRANGER, TestForge, WRITER};
pub use self::gitea::Gitea;
pub use self::github::{Exchange, Fault, GitHubSimulator, run_github_cases};
pub use self::project::ForgeProject;
