// This program has no sanitizer runtime, so it only links if its copy of the C is plain.
fn main() {
    assert_eq!(summing::add(1, 2), 3);
    println!("cargo::rustc-check-cfg=cfg(own_flags)");
}
