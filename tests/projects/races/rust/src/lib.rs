use pyo3::prelude::*;
use std::cell::UnsafeCell;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

#[pyclass(frozen)]
struct Odometer {
    miles: UnsafeCell<u64>,
}

unsafe impl Sync for Odometer {}

#[pymethods]
impl Odometer {
    #[new]
    fn new() -> Self {
        Self { miles: UnsafeCell::new(0) }
    }

    fn drive(&self) {
        unsafe { *self.miles.get() += 1 } // race: drive
    }
}

#[pyclass(frozen)]
#[derive(Default)]
struct FineLocks {
    mutex: Mutex<Vec<u64>>,
    rwlock: RwLock<Vec<u64>>,
    once: OnceLock<Vec<u64>>,
    shared: Mutex<Arc<Vec<u64>>>,
}

#[pymethods]
impl FineLocks {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn push(&self) {
        self.mutex.lock().unwrap().push(1);
    }

    fn write(&self) {
        self.rwlock.write().unwrap().push(1);
    }

    fn read(&self) -> u64 {
        self.rwlock.read().unwrap().iter().sum()
    }

    fn first(&self) -> u64 {
        self.once.get_or_init(|| vec![1, 2]).iter().sum()
    }

    fn replace(&self) {
        *self.shared.lock().unwrap() = Arc::new(vec![3, 4]);
    }

    fn borrow(&self) -> u64 {
        let numbers = self.shared.lock().unwrap().clone();
        numbers.iter().sum()
    }
}

/// PyO3 refuses the second thread.
#[pyclass]
struct FineBorrow {
    count: u64,
}

#[pymethods]
impl FineBorrow {
    #[new]
    fn new() -> Self {
        Self { count: 0 }
    }

    fn add(&mut self) {
        self.count += 1;
    }

    fn count(&self) -> u64 {
        self.count
    }
}

#[pymodule(gil_used = false)]
mod in_rust {
    #[pymodule_export]
    use super::{FineBorrow, FineLocks, Odometer};
}
