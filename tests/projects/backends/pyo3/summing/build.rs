fn main() {
    cc::Build::new().file("src/summing.c").compile("summing");
}
