//! Traces, logs and metrics, as a collector and Prometheus get them.

mod collector;
mod export;
mod metrics;
mod traces;
