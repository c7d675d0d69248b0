// One allocation, made through a method and an inlined function. Tests find the lines by the marks.
mod store {
    pub struct Index;

    #[inline(always)]
    fn take(size: usize) -> Vec<u8> {
        Vec::with_capacity(size) // MARK take
    }

    impl Index {
        #[inline(never)]
        pub fn load(&self, rows: usize) -> Vec<u8> {
            take(rows * 1000) // MARK load
        }
    }
}

fn main() {
    let block = store::Index.load(std::env::args().count() * 100);
    unsafe { std::ptr::read_volatile(&block.as_ptr()) };
    std::mem::forget(block);
}
