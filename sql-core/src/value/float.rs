//! Floats as Go prints them.

/// The shortest digits that read back exactly, with an exponent below 1e-4 and from 1e6 on.
pub(super) fn format(value: f64) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = shortest(value);
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific; // NaN
    };
    let exponent: i32 = exponent.parse().expect("an exponent that was just printed");
    if !(-4..6).contains(&exponent) {
        return format!("{digits}e{exponent:+03}");
    }
    let decimals = decimals(digits).saturating_add_signed(-exponent as isize);
    format!("{value:.decimals$}")
}

/// Where two forms of the same length are equally near, Rust rounds up and Go rounds to even.
fn shortest(value: f64) -> String {
    let shortest = format!("{value:e}");
    let decimals = shortest.split('e').next().map_or(0, decimals);
    let to_even = format!("{value:.decimals$e}");
    if to_even.parse() == Ok(value) {
        to_even
    } else {
        shortest
    }
}

fn decimals(digits: &str) -> usize {
    digits
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len())
}
