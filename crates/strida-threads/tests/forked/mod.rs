//! Checks that run in a child process.

pub(crate) fn assert_in_forked_child(holds: impl FnOnce() -> bool) {
    // SAFETY: the child only computes and exits. The parent waits for it, and the alarm bounds that wait.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(i32::from(!holds()));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
}
