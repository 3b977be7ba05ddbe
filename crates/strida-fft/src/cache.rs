//! The process's most recent plans, bounded in number and in bytes.
//!
//! Nothing else keeps a plan between calls. The lock is held only to search or edit the list.

use std::sync::Arc;

use strida_threads::sync::{Lazy, Mutex};

use crate::across::Across;
use crate::along::Along;
use crate::points::Float;
use crate::{Method, Plan, Refused, Transform};

/// The most plans kept, which bounds the search for one.
const MAX_PLANS: usize = 128;
/// The most bytes of tables kept. It admits a prime of five million in `f64`; a larger plan is built at each call.
const MAX_BYTES: usize = 256 << 20;

static CACHE: Lazy<Mutex<Cache>> = Lazy::new(|| Mutex::new(Cache { entries: Vec::new() }));

type Key = (Transform, Method);

struct Cache {
    /// The most recently used is last.
    entries: Vec<(Key, Arc<dyn Plan>)>,
}

impl Cache {
    fn find(&mut self, key: Key) -> Option<Arc<dyn Plan>> {
        let found = self.entries.iter().rposition(|entry| entry.0 == key)?;
        self.entries[found..].rotate_left(1);
        self.entries.last().map(|entry| Arc::clone(&entry.1))
    }

    /// Keeps `plan` if it fits, and gives those that made room, to be freed after the lock.
    fn keep(&mut self, key: Key, plan: &Arc<dyn Plan>, max_bytes: usize) -> Vec<(Key, Arc<dyn Plan>)> {
        if plan.table_bytes() > max_bytes || self.find(key).is_some() {
            return Vec::new();
        }
        self.entries.push((key, Arc::clone(plan)));
        let mut bytes = 0;
        let kept = self.entries.iter().rev().take(MAX_PLANS).take_while(|entry| {
            bytes += entry.1.table_bytes();
            bytes <= max_bytes
        });
        let evicted = self.entries.len() - kept.count();
        self.entries.drain(..evicted).collect()
    }
}

fn build<T: Float>((transform, method): Key) -> Result<Arc<dyn Plan>, Refused> {
    Ok(match method {
        Method::Across => Arc::new(Across::<T>::new(transform)?),
        Method::Along => Arc::new(Along::<T>::new(transform)?),
    })
}

/// The plan of `transform` by `method`, which is [`Method::Along`] or one that [`Transform::method`] gave.
pub fn plan(transform: Transform, method: Method) -> Result<Arc<dyn Plan>, Refused> {
    let key = (transform, method);
    if let Some(plan) = CACHE.lock().find(key) {
        return Ok(plan);
    }
    let plan = if transform.double { build::<f64>(key) } else { build::<f32>(key) }?;
    let _evicted = CACHE.lock().keep(key, &plan, MAX_BYTES);
    Ok(plan)
}

/// Frees the tables of every plan that is not running.
pub fn forget_plans() {
    let _evicted = std::mem::take(&mut CACHE.lock().entries);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Form;

    fn key(len: usize) -> Key {
        (Transform { len, form: Form::Complex, inverse: false, double: true }, Method::Along)
    }

    fn lengths_kept(lengths: impl IntoIterator<Item = usize>, max_bytes: usize) -> Vec<usize> {
        let mut cache = Cache { entries: Vec::new() };
        for len in lengths {
            cache.keep(key(len), &build::<f64>(key(len)).unwrap(), max_bytes);
        }
        cache.entries.iter().map(|entry| entry.0.0.len).collect()
    }

    #[test]
    fn the_least_recently_used_plans_make_room() {
        assert_eq!(lengths_kept(1..=MAX_PLANS + 2, MAX_BYTES), (3..=MAX_PLANS + 2).collect::<Vec<_>>());
        let bytes = |len| build::<f64>(key(len)).unwrap().table_bytes();
        assert_eq!(lengths_kept([30, 20, 30, 10], bytes(30) + bytes(20)), [30, 10]);
        assert_eq!(lengths_kept([20, 100_003], bytes(30)), [20]);
    }

    #[test]
    fn a_length_too_large_for_memory_is_refused() {
        for len in [1 << 58, (1 << 58) + 1, 3usize.pow(36), usize::MAX] {
            assert!(build::<f64>(key(len)).is_err(), "{len}");
        }
    }
}
