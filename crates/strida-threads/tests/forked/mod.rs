//! Checks that run in a child process.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) fn assert_in_forked_child(holds: impl FnOnce() -> bool) {
    // SAFETY: the child only computes and exits. The parent waits for it, and the alarm bounds that wait.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            // A panic would end the only thread, and so the child, with success.
            libc::_exit(i32::from(!catch_unwind(AssertUnwindSafe(holds)).unwrap_or(false)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
