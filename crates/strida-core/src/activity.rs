//! Counts of what each thread has asked of devices other than the host.

use std::cell::Cell;

/// What some code asked of a GPU. Unlike a profile, counting makes nothing wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// The kernels that it launched.
    pub dispatches: usize,
    /// The batches of them that it handed to the driver.
    pub submissions: usize,
    /// The times that it waited for the device.
    pub waits: usize,
    /// The shaders that it compiled.
    pub compilations: usize,
    /// The operations that had no kernel, and went through the host.
    pub host_runs: usize,
    /// The bytes that it copied to the device.
    pub uploaded_bytes: usize,
    /// The bytes that it copied from the device.
    pub downloaded_bytes: usize,
}

thread_local! {
    static COUNTS: Cell<Activity> = Cell::default();
}

impl Activity {
    /// Runs `code`, and gives its result with what it asked for from this thread.
    pub fn of<T>(code: impl FnOnce() -> T) -> (T, Activity) {
        let before = Activity::so_far();
        (code(), Activity::so_far().since(before))
    }

    /// All that this thread has asked for.
    pub fn so_far() -> Activity {
        COUNTS.get()
    }

    /// What has been added to an `earlier` count.
    pub fn since(self, earlier: Activity) -> Activity {
        Activity {
            dispatches: self.dispatches - earlier.dispatches,
            submissions: self.submissions - earlier.submissions,
            waits: self.waits - earlier.waits,
            compilations: self.compilations - earlier.compilations,
            host_runs: self.host_runs - earlier.host_runs,
            uploaded_bytes: self.uploaded_bytes - earlier.uploaded_bytes,
            downloaded_bytes: self.downloaded_bytes - earlier.downloaded_bytes,
        }
    }

    /// Lets a backend add to this thread's counts.
    #[doc(hidden)]
    pub fn count(add: impl FnOnce(&mut Activity)) {
        let mut counts = COUNTS.get();
        add(&mut counts);
        COUNTS.set(counts);
    }
}
