//! What a run of the suite found.

use std::fmt;

/// How one check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The driver behaved.
    Passed,
    /// The check did not run, because it needs what is named.
    Skipped(String),
    /// The driver misbehaved as described.
    Failed(String),
}

/// The outcome of each check. It displays as one line for each.
#[derive(Clone, Debug)]
#[must_use = "call assert_passed(), or a failure goes unseen"]
pub struct Report {
    outcomes: Vec<(&'static str, Outcome)>,
}

impl Report {
    pub(super) fn new() -> Self {
        let outcomes = Vec::new();
        Self { outcomes }
    }

    pub(super) fn push(&mut self, check: &'static str, outcome: Outcome) {
        self.outcomes.push((check, outcome));
    }

    /// Each check's name and outcome, in the order they ran.
    pub fn outcomes(&self) -> impl Iterator<Item = (&str, &Outcome)> {
        self.outcomes.iter().map(|(name, outcome)| (*name, outcome))
    }

    /// Prints the report.
    ///
    /// # Panics
    /// If a check failed, or none passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        let outcomes = || self.outcomes().map(|(_, outcome)| outcome);
        let failed = outcomes().any(|outcome| matches!(outcome, Outcome::Failed(_)));
        assert!(!failed, "the driver does not conform:\n{self}");
        let passed = outcomes().any(|outcome| *outcome == Outcome::Passed);
        assert!(passed, "no check ran:\n{self}");
        print!("{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.outcomes()
            .try_for_each(|(name, outcome)| match outcome {
                Outcome::Passed => writeln!(f, "passed  {name}"),
                Outcome::Skipped(what) => writeln!(f, "skipped {name}: needs {what}"),
                Outcome::Failed(why) => writeln!(f, "FAILED  {name}: {why}"),
            })
    }
}
