//! Each function has a fault for one argument, and is correct for the other.
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList};
use std::hint::black_box;
use std::sync::LazyLock;

#[cfg(not(own_flags))]
compile_error!("the flags in .cargo/config.toml were discarded");

pyo3::create_exception!(sample, Refused, pyo3::exceptions::PyException);

#[pyfunction]
fn item(index: usize) -> i32 {
    let numbers = black_box(vec![0i32; 4]);
    unsafe { *numbers.as_ptr().add(index) } // the fault
}

#[pyfunction]
fn first_byte(py: Python<'_>, early: bool) -> u8 {
    let bytes = PyBytes::new(py, b"some bytes");
    let start = bytes.as_bytes().as_ptr();
    let _kept = (!early).then_some(bytes);
    unsafe { *black_box(start) } // the fault
}

#[pyfunction]
fn make_list(py: Python<'_>, lose: bool) {
    let list = PyList::empty(py); // the fault
    if lose {
        std::mem::forget(list);
    }
}

#[pyclass]
struct Buffer(*mut [u8; 48]);
unsafe impl Send for Buffer {}
unsafe impl Sync for Buffer {}

#[pymethods]
impl Buffer {
    #[new]
    fn new() -> Self {
        Buffer(Box::into_raw(black_box(Box::new([0; 48])))) // the fault
    }

    fn close(&mut self) {
        drop(unsafe { Box::from_raw(self.0) });
    }
}

#[pyclass]
struct NeverRegistered;

#[pyfunction]
fn add_in_c(left: i32) -> i32 {
    summing::add(left, 1)
}

#[pyfunction]
fn item_in_c(index: i32) -> i32 {
    summing::item(&black_box(vec![0; 4]), index)
}

#[pyfunction]
fn give_up() {
    let text = black_box(String::from("given up"));
    panic!("{text}");
}

#[pyfunction]
fn answer(callback: &Bound<'_, PyAny>) -> PyResult<bool> {
    let given = callback.call0()?;
    Ok(given.is_truthy().expect("neither true nor false")) // panics if __bool__ raises
}

#[pyfunction]
fn use_statics(py: Python<'_>) -> PyResult<()> {
    static TABLE: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    static WORDS: LazyLock<std::collections::HashSet<String>> = LazyLock::new(|| ["word".into()].into());
    let table = TABLE.get_or_init(py, || PyDict::new(py).unbind());
    table.bind(py).set_item(pyo3::intern!(py, "words"), WORDS.len())?;
    Py::new(py, NeverRegistered)?;
    py.detach(|| std::thread::spawn(|| println!("from a thread")).join().unwrap());
    Err(Refused::new_err("refused"))
}

#[pymodule]
mod sample {
    #[pymodule_export]
    use super::{add_in_c, answer, first_byte, give_up, item, item_in_c, make_list, use_statics, Buffer};
}
