//! A sorted map for work that must not grow in memory with the crawl, such as sorting an index.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension};

use crate::{Result, StoreError};

const MAX_MEMORY_BYTES: usize = 8 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 96;

/// Strings by key. Past `MAX_MEMORY_BYTES`, the entries move to an anonymous temporary file.
#[derive(Debug, Default)]
pub struct SpillMap {
    memory: BTreeMap<String, String>,
    memory_bytes: usize,
    file: Option<Connection>,
}

impl SpillMap {
    pub fn get(&self, key: &str) -> Result<Option<String>> {
        let Some(file) = &self.file else { return Ok(self.memory.get(key).cloned()) };
        let mut select = file.prepare_cached("SELECT value FROM map WHERE key = ?").map_err(convert_error)?;
        select.query_row([key], |row| row.get(0)).optional().map_err(convert_error)
    }

    /// Adds an entry, or replaces its value.
    pub fn put(&mut self, key: String, value: String) -> Result<()> {
        if let Some(file) = &self.file {
            let mut insert = file.prepare_cached("REPLACE INTO map VALUES (?, ?)").map_err(convert_error)?;
            return insert.execute([key, value]).map(drop).map_err(convert_error);
        }
        self.memory_bytes += ENTRY_OVERHEAD_BYTES + key.len() + value.len();
        self.memory.insert(key, value);
        if self.memory_bytes > MAX_MEMORY_BYTES { self.spill_to_file() } else { Ok(()) }
    }

    /// Visits the entries in the order of their keys' bytes.
    pub fn for_each<E: From<StoreError>>(
        &self,
        mut visit: impl FnMut(&str, &str) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let Some(file) = &self.file else { return self.memory.iter().try_for_each(|(key, value)| visit(key, value)) };
        let mut select = file.prepare("SELECT key, value FROM map ORDER BY key").map_err(convert_error)?;
        for entry in select.query_map([], |row| <(String, String)>::try_from(row)).map_err(convert_error)? {
            let (key, value) = entry.map_err(convert_error)?;
            visit(&key, &value)?;
        }
        Ok(())
    }

    fn spill_to_file(&mut self) -> Result<()> {
        let file = Connection::open("").map_err(convert_error)?;
        let schema = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -8192;
                      CREATE TABLE map (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID; BEGIN";
        file.execute_batch(schema).map_err(convert_error)?;
        self.file = Some(file);
        std::mem::take(&mut self.memory).into_iter().try_for_each(|(key, value)| self.put(key, value))
    }
}

fn convert_error(error: rusqlite::Error) -> StoreError {
    StoreError::Disk { dir: std::env::temp_dir(), cause: error.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_a_btree_map_in_memory_and_after_spilling() {
        for (entry_count, is_in_file) in [(100, false), (3000, true)] {
            let (mut map, mut model) = (SpillMap::default(), BTreeMap::new());
            for index in 0..entry_count {
                let (key, value) = (format!("é{}", index * 7919 % 2500), format!("{index:4000}"));
                map.put(key.clone(), value.clone()).unwrap();
                model.insert(key, value);
            }
            assert_eq!(map.file.is_some(), is_in_file);
            assert_eq!((map.get("é0").unwrap(), map.get("e").unwrap()), (model.get("é0").cloned(), None));
            let mut expected = model.iter();
            let compare = |key: &str, value: &str| -> Result<()> {
                assert_eq!(expected.next(), Some((&key.to_owned(), &value.to_owned())));
                Ok(())
            };
            map.for_each(compare).unwrap();
            assert_eq!(expected.next(), None);
        }
    }
}
