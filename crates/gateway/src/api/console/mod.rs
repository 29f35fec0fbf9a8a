//! The web console: static pages, login and Markdown rendering. It uses the API for everything else.

mod listener;
mod login;
mod markdown;
mod pages;

pub(crate) use listener::ConsoleListener;
pub(crate) use login::{LOGIN_NAME, LoginRoutes};
pub(crate) use markdown::render_markdown;
pub(crate) use pages::build_page_router;
