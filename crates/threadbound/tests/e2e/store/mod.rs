//! The store's files, its row sizes and its released formats.

mod files;
mod releases;
mod row_size;
