extern "C" {
    fn c_add(left: i32, right: i32) -> i32;
    fn c_item(numbers: *const i32, index: i32) -> i32;
}

pub fn add(left: i32, right: i32) -> i32 {
    unsafe { c_add(left, right) }
}

pub fn item(numbers: &[i32], index: i32) -> i32 {
    unsafe { c_item(numbers.as_ptr(), index) }
}
