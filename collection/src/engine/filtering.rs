//! Which fields have columns, and answering a filter with or without them.

use std::collections::BTreeSet;

use sottovec_annsearch::NodeSet;

use super::{Engine, Turn};
use crate::contents::{Contents, MAX_COLUMNS};
use crate::error::Cause;
use crate::{FieldIndex, FieldPath, Filter, lock};

/// It leaves some columns for the fields that are not indexed.
pub(crate) const MAX_INDEXES: usize = 64;
const MAX_KIND_BYTES: usize = 512;

impl Engine {
    /// Like [`view`](Self::view), with the live points that match. If that takes a pass, writes
    /// wait for it.
    pub(super) fn view_matching<T>(
        &self,
        filter: Option<&Filter>,
        look: impl FnOnce(&Contents, Option<NodeSet>) -> T,
    ) -> Result<T, Cause> {
        let Some(filter) = filter else {
            return self.view(|contents| look(contents, None));
        };
        let by_columns = self.view(|contents| match contents.select_by_columns(&filter.0) {
            Some(matching) => Ok(look(contents, Some(matching))),
            None => Err(look),
        })?;
        let look = match by_columns {
            Ok(seen) => return Ok(seen),
            Err(unused) => unused,
        };
        let mut turn = lock(&self.turn);
        let matching = self.select(&mut turn, filter)?;
        self.view(|contents| look(contents, Some(matching)))
    }

    pub(super) fn select(
        &self,
        turn: &mut Turn,
        Filter(filter): &Filter,
    ) -> Result<NodeSet, Cause> {
        if let Some(fields) = filter.fields() {
            self.add_columns(turn, &fields)?;
        }
        self.view(|contents| match contents.select_by_columns(filter) {
            Some(matching) => Ok(matching),
            None => contents.select_by_scan(filter, &|| self.check_wanted()),
        })?
    }

    /// Gives the fields columns, in one pass, unless they have them or there is no room. The oldest
    /// columns that are not indexes make way.
    fn add_columns(&self, turn: &mut Turn, wanted: &BTreeSet<&FieldPath>) -> Result<(), Cause> {
        let missing = wanted.iter().filter(|field| !turn.fields.contains(field));
        let missing: Vec<_> = missing.map(|&field| field.clone()).collect();
        let mut fields = [&turn.fields[..], &missing].concat();
        let surplus = fields.len().saturating_sub(MAX_COLUMNS);
        let may_go = |field: &mut FieldPath| {
            !wanted.contains(field) && !turn.manifest.indexes.contains_key(field)
        };
        let has_place = fields.extract_if(.., may_go).take(surplus).count() == surplus;
        if missing.is_empty() || !has_place {
            return Ok(());
        }
        if self.with_journal(|journal| journal.admit_columns(fields.len())) {
            let watch = || self.check_wanted();
            let columns = self.view(|contents| contents.make_columns(&missing, &watch))??;
            self.edit(|contents| {
                contents.columns.retain(&fields);
                contents.columns.append(columns);
            })?;
            turn.fields = fields;
        }
        Ok(())
    }

    /// Gives up all columns, which only save time, so that a write has room. Says whether it had any.
    pub(super) fn shed_columns(&self, turn: &mut Turn) -> Result<bool, Cause> {
        if std::mem::take(&mut turn.fields).is_empty() {
            return Ok(false);
        }
        if self.is_loaded() {
            self.edit(|contents| contents.columns.retain(&[]))?;
        }
        self.with_journal(|journal| journal.book_columns(0))?;
        Ok(true)
    }

    pub(crate) fn index_field(&self, field: &FieldPath, kind: &str) -> Result<(), Cause> {
        let mut turn = lock(&self.turn);
        let mut manifest = turn.manifest.clone();
        let earlier = manifest.indexes.insert(field.clone(), kind.into());
        if manifest.indexes.len() > MAX_INDEXES || kind.len() > MAX_KIND_BYTES {
            return Err(Cause::Indexes);
        }
        if earlier.as_deref() != Some(kind) {
            self.with_journal(|journal| journal.set_manifest(&manifest))?;
            turn.manifest = manifest;
        }
        self.add_columns(&mut turn, &[field].into())
    }

    pub(crate) fn indexes(&self) -> Result<Vec<FieldIndex>, Cause> {
        let indexes = lock(&self.turn).manifest.indexes.clone();
        let describe = |(field, kind): (FieldPath, String)| {
            let points = self.count(&Filter::has_value(field.clone()))?;
            Ok(FieldIndex {
                field,
                kind,
                points,
            })
        };
        indexes.into_iter().map(describe).collect()
    }
}
