//! How a reviewer's or a contender's session differs from one that a user spawns.

use super::fork::apply_fork;
use crate::agent::profile::Permissions;
use crate::delegation::RoleKind;
use crate::session::{ChildPlan, InitialDelegation, Session, SpawnParams};

impl ChildPlan {
    /// `params` are what the gateway planned for `self.spawn`. A contender is a fork of `parent`.
    pub fn override_params(self, params: &mut SpawnParams, parent: &Session) {
        if self.role.kind == RoleKind::Contender {
            apply_fork(params, parent, self.position, &self.request.requester);
            params.permissions = Some(parent.profile.options.permissions);
        } else {
            params.profile.inherit(&parent.profile);
            // The preset's own mode asks before every change, and each request is denied.
            params.profile.options.settings.clear();
            params.profile.admin_limits.settings.clear();
            (params.profile.checkout, params.spec.cwd) = (None, self.cwd);
            params.permissions = Some(Permissions::Deny);
        }
        params.spec.owner.clone_from(&parent.spec.owner);
        params.spec.account.clone_from(&parent.spec.account);
        params.profile.co_owners.clone_from(&parent.profile.co_owners);
        params.profile.role = Some(self.role);
        params.delegation = Some(Box::new(InitialDelegation::Assignment(self.assignment, Box::new(self.prompt))));
    }
}
