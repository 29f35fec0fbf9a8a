//! The backends registered with a gateway, by id.

use std::collections::BTreeMap;
use std::sync::Arc;

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::BackendId;
use threadbound_core::text;

use crate::backend::Runtime;

#[derive(Clone, Default)]
pub struct Registry {
    backends: BTreeMap<BackendId, Arc<dyn Runtime>>,
}

impl Registry {
    /// Replaces any backend with the same id.
    pub fn register(&mut self, backend: Arc<dyn Runtime>) {
        self.backends.insert(backend.id(), backend);
    }

    pub fn unregister(&mut self, id: &BackendId) -> Option<Arc<dyn Runtime>> {
        self.backends.remove(id)
    }

    pub fn get(&self, id: &BackendId) -> Option<&Arc<dyn Runtime>> {
        self.backends.get(id)
    }

    /// Fails if `id` is not registered. There is no fallback to another backend.
    pub fn require(&self, id: &BackendId) -> Result<&Arc<dyn Runtime>, UserError> {
        self.get(id).ok_or_else(|| {
            let known_ids: Vec<String> = self.backends.keys().map(|id| format!("`{id}`")).collect();
            let cause =
                format!("The backend {} is not registered in this gateway.", text::format_inline_code(id.as_str()));
            UserError::new(Code::BackendMissing, cause, format!("Set `acp.backend` to {}.", known_ids.join(" or ")))
        })
    }

    /// Returns `true` if the backend `id` is not registered, since the handle may be valid.
    pub fn can_decode(&self, id: &BackendId, handle: &str) -> bool {
        self.get(id).is_none_or(|backend| backend.can_decode(handle))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<dyn Runtime>> {
        self.backends.values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Acpx;
    use crate::keeper::ProcessLauncher;

    #[test]
    fn a_backend_that_is_unregistered_is_missing() {
        let (mut registry, id) = (Registry::default(), BackendId::from("acpx"));
        registry.register(Arc::new(Acpx::new(Arc::new(ProcessLauncher::new("unused".into())))));
        assert!(registry.require(&id).is_ok() && registry.unregister(&id).is_some());
        assert_eq!(registry.require(&id).err().map(|error| error.code), Some(Code::BackendMissing));
    }
}
