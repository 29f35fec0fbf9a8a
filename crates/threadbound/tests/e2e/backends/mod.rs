//! Backend selection and configuration: `acpx`, mocked by a shell script, and a custom backend added by an embedding
//! program.

mod acpx;
mod embedding;
