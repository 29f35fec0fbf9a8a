//! The conformance scenarios that all platforms share, and platform-specific tests. Discord-specific tests are in the
//! other targets.

mod live_check;
mod matrix;
mod slack;
mod telegram;

macro_rules! on_each_simulator {
    ($($module:ident::$platform:ident),*) => {$(
        mod $module {
            threadbound_testkit::conformance!(env!("CARGO_BIN_EXE_threadbound"), threadbound_testkit::$module::$platform::start());
        }
    )*};
}

mod conformance {
    on_each_simulator!(discord::Discord, matrix::Matrix, slack::Slack, telegram::Telegram);
}
