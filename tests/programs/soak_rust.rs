// Threads, collections, a caught panic and a child process.
use std::collections::BTreeMap;
use std::{panic, process, thread};

fn work(seed: usize) -> usize {
    let mut names = BTreeMap::new();
    for i in 0..1_000_000 {
        names.insert(i * seed % 50_021, format!("name-{}", i));
    }
    names.values().map(String::len).sum()
}

fn main() {
    let workers: Vec<_> = (1..=8).map(|seed| thread::spawn(move || work(seed))).collect();
    let sum: usize = workers.into_iter().map(|worker| worker.join().unwrap()).sum();
    let caught = panic::catch_unwind(|| work(0) / (sum - sum)).is_err();
    let child = process::Command::new("sh").args(["-c", "exit 3"]).status().unwrap();
    println!("{} {} {:?}", sum, caught, child.code());
}
