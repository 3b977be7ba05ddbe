//! A process loads the drivers once, so this test has one to itself.

#![cfg(unix)]

#[path = "../../strida-threads/tests/forked/mod.rs"]
mod forked;

#[test]
#[ignore = "needs a GPU adapter"]
fn a_fork_waits_for_a_thread_that_is_loading_the_drivers() {
    let loader = std::thread::spawn(strida_gpu::adapters);
    // Loading takes tens of milliseconds.
    std::thread::sleep(std::time::Duration::from_millis(2));
    forked::assert_in_forked_child(|| !strida_gpu::adapters().is_empty());
    assert!(!loader.join().unwrap().is_empty());
}
