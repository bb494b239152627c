use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Only comparison tracing finds this tag.
#[pyfunction]
fn payload(data: &[u8]) -> PyResult<u8> {
    match data.first_chunk().map(|tag| u32::from_le_bytes(*tag)) {
        Some(0x9d3c_71e5) => Ok(unsafe { *data.as_ptr().add(data.len() + 4) }), // the fault
        Some(_) => Ok(0),
        None => Err(PyValueError::new_err("too short")),
    }
}

#[pyfunction]
fn directive(text: &str) -> u32 {
    match text.strip_prefix("%repeat") {
        Some(count) => count.chars().next().unwrap().into(), // the fault
        None => 0,
    }
}

#[pyfunction]
fn fine(data: &[u8]) -> PyResult<String> {
    let text = data.get(1..=usize::from(*data.first().unwrap_or(&0)));
    text.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).ok_or_else(|| PyValueError::new_err("cut short"))
}

#[pymodule]
fn frames(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(payload, module)?)?;
    module.add_function(wrap_pyfunction!(directive, module)?)?;
    module.add_function(wrap_pyfunction!(fine, module)?)
}
