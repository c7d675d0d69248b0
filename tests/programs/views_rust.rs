// Leaks as many blocks of 64 KiB as its argument says, from a generic function and a closure.
use std::hint::black_box;

#[inline(never)]
fn remember<T: Default + Clone>(count: usize) {
    std::mem::forget(black_box(vec![T::default(); count]));
}

fn main() {
    let blocks = std::env::args().nth(1).unwrap().parse().unwrap();
    (0..blocks).for_each(|_: u32| remember::<u64>(black_box(8192)));
}
