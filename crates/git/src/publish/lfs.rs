//! Uploads the Git LFS objects of the commits that are about to be pushed. The pre-push hook would, but it does not run.

use std::collections::BTreeSet;

use threadbound_core::error::{Code, UserError};
use threadbound_core::pull_request::OperationError;

use super::forge_remote::ForgeRemote;
use crate::repository::is_object_id;

/// The specification's limit on the size of a pointer file.
const POINTER_FILTER: &str = "--filter=blob:limit=1024";
const OBJECTS_PER_COMMAND: usize = 200;

pub(super) fn upload_objects(remote: &ForgeRemote, commit: &str) -> Result<(), OperationError> {
    let endpoint = format!("{}/info/lfs", remote.url);
    // These override `.lfsconfig`, which an agent can write.
    let config = [
        ("remote.forge.url", remote.url),
        ("lfs.url", endpoint.as_str()),
        ("lfs.pushurl", endpoint.as_str()),
        ("lfs.allowincompletepush", "false"),
        ("lfs.locksverify", "false"),
    ];
    // The batch response authorizes each transfer, and a second `Authorization` header would make it fail.
    let batch_url = format!("{endpoint}/objects/batch");
    for object_ids in list_new_objects(remote, commit)?.chunks(OBJECTS_PER_COMMAND) {
        let command = remote.git_with_token_for(&batch_url, &["lfs", "push", "--object-id", "forge"]).config(&config);
        object_ids.iter().fold(command, |command, id| command.arg(id)).run().map_err(|error| {
            if error.detail.as_ref().is_some_and(|detail| detail.contains("not a git command")) {
                let cause = "The branch has Git LFS files, but `git lfs` is not installed. Nothing was pushed.";
                return UserError::new(Code::BackendMissing, cause, "Install Git LFS on the gateway's PATH.").into();
            }
            remote.classify_error("upload the Git LFS objects", error)
        })?;
    }
    Ok(())
}

/// The objects in the local store that the commits which the forge lacks point to.
fn list_new_objects(remote: &ForgeRemote, commit: &str) -> Result<Vec<String>, UserError> {
    let store = remote.repository.common_directory.join("lfs/objects");
    if !store.is_dir() {
        return Ok(Vec::new());
    }
    let pushed = format!("--remotes={}", remote.target.remote);
    let query = ["rev-list", "--objects", "--no-object-names", POINTER_FILTER, commit, "--not", &pushed, "--"];
    let objects = remote.git(&query).read_bytes()?;
    let contents = remote.git(&["cat-file", "--batch"]).input(objects).read_bytes()?;
    let parse_id = |line: &[u8]| {
        let id = str::from_utf8(line.strip_prefix(b"oid sha256:")?).ok().filter(|id| is_object_id(id))?;
        let metadata = store.join(&id[..2]).join(&id[2..4]).join(id).symlink_metadata().ok()?;
        metadata.is_file().then(|| id.to_owned())
    };
    let ids: BTreeSet<_> = contents.split(|&byte| byte == b'\n').filter_map(parse_id).collect();
    Ok(ids.into_iter().collect())
}
