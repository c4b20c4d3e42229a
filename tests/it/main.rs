//! The product through its binary. Only the model is scripted.
//!
//! Tests that need an installed program are ignored here, and run by `.ci/run`.

#[macro_use]
mod support;

mod action;
mod agent;
mod auditing;
mod benchmarks;
mod blame;
mod briefs;
mod broken_checks;
mod budgets;
mod climbing;
mod commands;
mod components;
mod conditions;
mod conformance;
mod containers;
mod costs;
mod demo;
mod documents;
mod experiments;
mod false_results;
mod families;
mod fetching;
mod guarded;
mod held_out;
mod hosted;
mod imports;
mod improving;
mod isolation;
mod judging;
mod keys;
mod layers;
mod manual;
mod method;
mod mined_logs;
mod mining;
mod network;
mod official;
mod pages;
mod plans;
mod processes;
mod projects;
mod providers;
mod releases;
mod repositories;
mod resume;
mod revisions;
mod rollouts;
mod rubrics;
mod runtime;
mod scheduling;
mod setups;
mod slurm;
mod stopped_writes;
mod systems;
mod tracked_settings;
mod translation;
mod verdicts;
mod workbuddy;
