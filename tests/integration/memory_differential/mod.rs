//! Compares the interpreter and each pipeline, on programs with memory, against native executions.
//!
//! `UNLOOP_FIRST_SEED` and `UNLOOP_RANDOM_PROGRAMS` set the seed range; `--nocapture` shows the counts.

mod buffer_generator;
mod buffers;
mod csmith;
mod execution;
mod harness_generator;
mod layouts;
mod pipelines;
mod tables;
