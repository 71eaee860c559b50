//! What a call's SQL and arguments are compared with.

use std::fmt;
use std::sync::Arc;

use regex_lite::Regex;
use sql_core::driver::NamedValue;
use sql_core::{Value, ValueRef, Valuer};

/// The SQL that a call must have. Any run of white space counts as one space.
///
/// A plain string matches SQL that contains it. go-sqlmock's default is [`Sql::regex`].
#[doc(alias = "QueryMatcher")]
#[derive(Clone)]
pub struct Sql(Pattern);

#[derive(Clone)]
enum Pattern {
    Part(String),
    Whole(String),
    Regex(Regex),
}

impl Sql {
    /// Matches this SQL and nothing more.
    #[doc(alias = "QueryMatcherEqual")]
    pub fn exact(sql: &str) -> Self {
        Self(Pattern::Whole(one_line(sql)))
    }

    /// Matches SQL in which a regular expression is found.
    ///
    /// # Panics
    /// If `pattern` is not a regular expression.
    #[doc(alias = "QueryMatcherRegexp")]
    #[track_caller]
    pub fn regex(pattern: &str) -> Self {
        match Regex::new(&one_line(pattern)) {
            Ok(regex) => Self(Pattern::Regex(regex)),
            Err(error) => panic!("{pattern:?} is not a regular expression: {error}"),
        }
    }

    pub(super) fn matches(&self, sql: &str) -> bool {
        let sql = one_line(sql);
        match &self.0 {
            Pattern::Part(part) => sql.contains(part),
            Pattern::Whole(whole) => sql == *whole,
            Pattern::Regex(regex) => regex.is_match(&sql),
        }
    }
}

impl<T: AsRef<str>> From<T> for Sql {
    fn from(part: T) -> Self {
        Self(Pattern::Part(one_line(part.as_ref())))
    }
}

impl fmt::Debug for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Pattern::Part(part) => write!(f, "containing {part:?}"),
            Pattern::Whole(whole) => write!(f, "{whole:?}"),
            Pattern::Regex(regex) => write!(f, "matching /{regex}/"),
        }
    }
}

pub(super) fn one_line(sql: &str) -> String {
    Vec::from_iter(sql.split_whitespace()).join(" ")
}

/// What one argument must be. Any [`Valuer`] converts to an `Arg` that must equal it.
#[doc(alias = "Argument")]
#[derive(Clone)]
pub struct Arg {
    name: Option<String>,
    test: Test,
}

#[derive(Clone)]
enum Test {
    Any,
    Equal(Value),
    Predicate(Arc<dyn Fn(ValueRef<'_>) -> bool + Send + Sync>),
}

impl Arg {
    /// Matches any value.
    #[doc(alias = "AnyArg")]
    pub fn any() -> Self {
        Self::new(Test::Any)
    }

    /// Matches the values that `predicate` accepts. It must not call the mock.
    pub fn matching(predicate: impl Fn(ValueRef<'_>) -> bool + Send + Sync + 'static) -> Self {
        Self::new(Test::Predicate(Arc::new(predicate)))
    }

    /// Matches what `arg` matches, if the argument also has this name.
    pub fn named(name: impl Into<String>, arg: impl Into<Self>) -> Self {
        let name = Some(name.into());
        Self { name, ..arg.into() }
    }

    fn new(test: Test) -> Self {
        Self { name: None, test }
    }

    pub(super) fn matches(&self, arg: &NamedValue<'_>) -> bool {
        let has_name = self.name.is_none() || self.name.as_deref() == arg.name();
        has_name
            && match &self.test {
                Test::Any => true,
                Test::Equal(value) => value.as_ref() == arg.value(),
                Test::Predicate(predicate) => predicate(arg.value()),
            }
    }

    /// The matcher of exactly this argument, which is also how a call is shown.
    pub(super) fn of(arg: &NamedValue<'_>) -> Self {
        let name = arg.name().map(str::to_owned);
        let test = Test::Equal(arg.value().to_value());
        Self { name, test }
    }
}

/// # Panics
/// If the `Valuer` fails.
impl<T: Valuer> From<T> for Arg {
    #[track_caller]
    fn from(valuer: T) -> Self {
        let value = valuer.value().expect("an expected argument has a value");
        Self::new(Test::Equal(value))
    }
}

impl fmt::Debug for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name} = ")?;
        }
        match &self.test {
            Test::Any => f.write_str("any"),
            Test::Equal(value) => write!(f, "{value:?}"),
            Test::Predicate(_) => f.write_str("predicate"),
        }
    }
}

/// All the arguments that a call must have: `()`, a tuple of values and [`Arg`]s, or a `Vec`.
pub trait ArgList {
    /// The matcher of each argument, in order.
    fn into_args(self) -> Vec<Arg>;
}

impl<T: Into<Arg>> ArgList for Vec<T> {
    fn into_args(self) -> Vec<Arg> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuples {
    () => {
        impl ArgList for () {
            fn into_args(self) -> Vec<Arg> {
                Vec::new()
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Into<Arg>, $($rest: Into<Arg>),*> ArgList for ($first, $($rest,)*) {
            #[expect(non_snake_case)]
            fn into_args(self) -> Vec<Arg> {
                let ($first, $($rest,)*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P Q R S T U V W X);
