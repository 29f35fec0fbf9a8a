//! Operational features of the real binary: the doctor, backups, disk failures and metrics.

mod backup;
mod disk;
mod doctor;
mod doctor_agents;
mod doctor_config;
mod erasure;
mod forges;
mod metrics;
mod operator;
mod restore;
mod store_files;
mod undecodable;
