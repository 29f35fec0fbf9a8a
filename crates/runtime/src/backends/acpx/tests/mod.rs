//! Tests of the backend's logic, against recorded output of the real acpx.

mod handles;
mod replay;
mod startup;
mod turns;
