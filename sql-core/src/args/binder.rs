//! Collects the arguments of one call.

use std::ops::Range;

use smallvec::SmallVec;

use crate::driver::NamedValue;
use crate::{Error, Result, Valuer};

/// Receives the arguments of one call from [`Params`](crate::Params) and [`Bind`](crate::Bind).
#[derive(Debug, Default)]
pub struct Binder<'a> {
    pub(crate) values: SmallVec<[NamedValue<'a>; 4]>,
    /// The runs of `values` that each stand for one [`In`](crate::In) list, in order.
    pub(crate) lists: Vec<List<'a>>,
    /// The indexes into `values` of SQL arrays.
    pub(crate) arrays: Vec<usize>,
    /// The name that the next value or list takes.
    name: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub(crate) struct List<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) range: Range<usize>,
}

impl<'a> Binder<'a> {
    /// Adds one argument.
    #[inline]
    pub fn push<T: Valuer + ?Sized>(&mut self, valuer: &'a T) -> Result<()> {
        let name = self.name.take();
        let value = match valuer.value_ref() {
            Some(value) => NamedValue::borrowed(name, value),
            None => NamedValue::owned(name, valuer.value().map_err(|cause| self.refuse(cause))?),
        };
        if valuer.is_array() {
            self.arrays.push(self.values.len());
        }
        self.values.push(value);
        Ok(())
    }

    /// The arguments added so far, for a driver that takes [`Params`](crate::Params) itself.
    pub fn values(&self) -> &[NamedValue<'a>] {
        &self.values
    }

    /// Gives a name to the argument that is added next.
    pub fn name_next(&mut self, name: &'a str) -> Result<()> {
        if !name.starts_with(char::is_alphabetic) {
            return Err(self.refuse(format!("name {name:?} does not begin with a letter")));
        }
        self.name = Some(name);
        Ok(())
    }

    pub(crate) fn push_list<T: Valuer + 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T>,
    ) -> Result<()> {
        let (name, start) = (self.name.take(), self.values.len());
        items.into_iter().try_for_each(|item| self.push(item))?;
        let range = start..self.values.len();
        self.lists.push(List { name, range });
        Ok(())
    }

    fn refuse(&self, cause: impl Into<crate::BoxError>) -> Error {
        Error::arg(self.values.len() + 1, cause)
    }
}
