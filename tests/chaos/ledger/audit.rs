//! Compares what the tellers were told with what the database holds.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use sql_core::DB;
use sql_tests::PATIENCE;

use super::clock::BEATS_ALLOWED;
use super::schema::{ACCOUNTS, OPENING_BALANCE, TOTAL};
use super::teller::Notes;
use super::transfer::{Outcome, Transfer};

#[derive(Default)]
pub(crate) struct Findings {
    length: Duration,
    acknowledged: usize,
    failed: usize,
    unknown: usize,
    pub(super) unknown_and_stored: usize,
    reads_checked: usize,
    latest: Duration,
    breaches: Vec<String>,
}

pub(crate) async fn audit(observer: &DB, notes: &Notes) -> Findings {
    let transfers = "select id, payer, payee, amount from transfers";
    let rows: Vec<(i64, usize, usize, i64)> = observer.query_all(transfers, ()).await.unwrap();
    let stored: Vec<_> = (rows.into_iter())
        .map(|(id, payer, payee, amount)| Transfer {
            id,
            payer,
            payee,
            amount,
        })
        .collect();
    let accounts = "select balance from accounts order by id";
    let balances: Vec<i64> = observer.query_all(accounts, ()).await.unwrap();
    compare(notes, &stored, &balances)
}

fn compare(notes: &Notes, stored: &[Transfer], balances: &[i64]) -> Findings {
    let mut findings = Findings {
        length: notes.length,
        reads_checked: notes.reads_checked,
        latest: notes.latest,
        ..Findings::default()
    };
    findings.check_outcomes(notes, stored);
    findings.check_balances(balances, stored);
    if notes.latest_in_beats > BEATS_ALLOWED || notes.latest > PATIENCE {
        let breach = format!("a call outlived its deadline by {:?}", notes.latest);
        findings.breaches.push(breach);
    }
    findings
}

impl Findings {
    pub(crate) fn assert_clean(&self) {
        let first = &self.breaches[..self.breaches.len().min(20)];
        assert!(first.is_empty(), "\n{self}{}", first.join("\n"));
    }

    fn check_outcomes(&mut self, notes: &Notes, stored: &[Transfer]) {
        let mut copies = HashMap::<Transfer, usize>::new();
        for &transfer in stored {
            *copies.entry(transfer).or_default() += 1;
        }
        for (transfer, outcome) in &notes.transfers {
            let copies = copies.remove(transfer).unwrap_or(0);
            let (count, allowed, told) = match outcome {
                Outcome::Acknowledged => (&mut self.acknowledged, 1..=1, None),
                Outcome::Failed(error) => (&mut self.failed, 0..=0, Some(error)),
                Outcome::Unknown(error) => {
                    self.unknown_and_stored += copies;
                    (&mut self.unknown, 0..=1, Some(error))
                }
            };
            *count += 1;
            if !allowed.contains(&copies) {
                let breach = format!("{transfer:?} is stored {copies} times; error: {told:?}");
                self.breaches.push(breach);
            }
        }
        let strays = copies.keys().map(|stray| format!("nobody made {stray:?}"));
        self.breaches.extend(strays);
    }

    /// Stronger than an unchanged total: each balance must follow from the stored transfers.
    fn check_balances(&mut self, balances: &[i64], stored: &[Transfer]) {
        let total: i64 = balances.iter().sum();
        if total != TOTAL {
            self.breaches.push(format!("the total is now {total}"));
        }
        let mut expected = [OPENING_BALANCE; ACCOUNTS];
        for transfer in stored {
            expected[transfer.payer] -= transfer.amount;
            expected[transfer.payee] += transfer.amount;
        }
        if balances != expected {
            let breach = "the balances do not follow from the stored transfers";
            self.breaches.push(breach.to_owned());
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            length,
            acknowledged,
            failed,
            unknown,
            unknown_and_stored,
            reads_checked,
            latest,
            breaches,
        } = self;
        let transfers = acknowledged + failed + unknown;
        writeln!(f, "  {transfers} transfers in {length:.0?}")?;
        writeln!(f, "  acknowledged: {acknowledged}")?;
        writeln!(f, "  failed: {failed}")?;
        writeln!(
            f,
            "  unknown: {unknown}, of which {unknown_and_stored} are stored"
        )?;
        writeln!(f, "  reads checked: {reads_checked}")?;
        writeln!(f, "  latest return after a deadline: {latest:.0?}")?;
        writeln!(f, "  breaches: {}", breaches.len())
    }
}

#[test]
fn the_audit_finds_each_kind_of_breach() {
    let transfer = Transfer {
        id: 1,
        payer: 0,
        payee: 1,
        amount: 5,
    };
    let breaches = |outcome, stored: usize, paid: i64, latest_in_beats| {
        let mut balances = [OPENING_BALANCE; ACCOUNTS];
        balances[0] -= 5 * paid;
        balances[1] += 5 * paid;
        let notes = Notes {
            transfers: vec![(transfer, outcome)],
            latest_in_beats,
            ..Notes::default()
        };
        compare(&notes, &vec![transfer; stored], &balances)
            .breaches
            .len()
    };
    let failed = || Outcome::Failed(sql_core::Error::BadConn);
    let unknown = || Outcome::Unknown(sql_core::Error::DeadlineExceeded);
    for (copies, expected) in [(0, [1, 0, 0]), (1, [0, 1, 0]), (2, [1, 1, 1])] {
        let outcomes = [Outcome::Acknowledged, failed(), unknown()];
        let found = outcomes.map(|outcome| breaches(outcome, copies, copies as i64, 0));
        assert_eq!(found, expected, "with {copies} stored");
    }
    assert_eq!(breaches(unknown(), 0, 1, 0), 1, "half a transfer");
    assert_eq!(
        breaches(failed(), 0, 0, BEATS_ALLOWED + 1),
        1,
        "a late call"
    );
}
