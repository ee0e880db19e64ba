//! Has the allocator give freed memory back to the system. Left alone, glibc's keeps the peak of each thread for ever.

pub use self::allocator::{give_back, keep_small};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "these two functions of glibc take no pointer, and are safe on any thread")]
mod allocator {
    use std::ffi::c_int;

    const M_MMAP_THRESHOLD: c_int = -3;
    const M_ARENA_MAX: c_int = -8;

    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(pad: usize) -> c_int;
    }

    /// Call it before the first thread starts.
    pub fn keep_small() {
        // A large job gets a thread of its own, and the next one could not use what that has freed.
        mallopt(M_ARENA_MAX, 1);
        // It would otherwise rise with each large buffer that is freed.
        mallopt(M_MMAP_THRESHOLD, 1 << 20);
    }

    /// Also frees the pages between those that are in use.
    pub fn give_back() {
        malloc_trim(0);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod allocator {
    pub fn keep_small() {}
    pub fn give_back() {}
}
